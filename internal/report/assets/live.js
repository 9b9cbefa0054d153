// @ts-check
/// <reference path="steps.js" />

/**
 * What package inspect serves as "stats".
 * @typedef {object} LiveData
 * @property {number} live_bytes
 * @property {number} reserved_bytes
 * @property {number} live_blocks
 * @property {{name: string, live_blocks: number, live_bytes: number, reserved_bytes: number, peak_reserved_bytes: number, largest_free_bytes: number}[]} layers
 * @property {{name: string, live_bytes: number, charged_bytes: number, limit_bytes: number}[]} tenants
 * @property {boolean} tracked
 * @property {number} call_stacks Of which holders has the first.
 * @property {{function: string, stack: string, live_blocks: number, live_bytes: number, peak_bytes: number, allocated_bytes: number}[]} holders
 */

/** @param {LiveData} data */
const layersCard = ({layers}) =>
  card('Layers that hold memory', [], table(['layer', 'blocks', 'live', 'reserved', 'peak reserved', 'largest free'], layers.map((l) => [
    l.name, number(l.live_blocks), ...[l.live_bytes, l.reserved_bytes, l.peak_reserved_bytes, l.largest_free_bytes].map(bytes),
  ])));

/** @param {LiveData} data */
const tenantsCard = ({tenants}) =>
  card('Tenants', [], table(['tenant', 'live', 'charged', '', 'limit'], tenants.map((t) => [
    t.name, bytes(t.live_bytes), bytes(t.charged_bytes), el('div', 'gauge', bar(t.charged_bytes, t.limit_bytes)), bytes(t.limit_bytes),
  ])));

/** @param {LiveData} data @param {Set<string | null>} open The call stacks that are unfolded. */
function holdersCard({tracked, holders, call_stacks: all}, open) {
  if (!tracked) return card('Holders', [], el('p', 'faint', 'Put a track layer in the stack, as in "track > pool", to see who holds the memory.'));
  const most = Math.max(...holders.map((h) => h.live_bytes));
  const link = Object.assign(el('a', '', 'profile for go tool pprof'), {href: 'profile'});
  const shown = el('span', 'faint', all > holders.length ? `the first ${holders.length} of ${number(all)}` : '');
  return card('Holders', [shown, link], table(['allocated by', 'blocks', 'live', '', 'at the peak', 'ever allocated'], holders.map((h) => [
    h.stack ? Object.assign(el('details', '', el('summary', '', h.function), el('pre', '', h.stack)), {open: open.has(h.stack)}) : '(call stacks are off)',
    number(h.live_blocks), bytes(h.live_bytes), bar(h.live_bytes, most), bytes(h.peak_bytes), bytes(h.allocated_bytes),
  ])));
}

start((/** @type {LiveData} */ first, main) => {
  const period = 1000, kept = 600; // milliseconds, and samples
  const /** @type {number[]} */ at = [], /** @type {number[]} */ live = [], /** @type {number[]} */ reserved = [];
  const x = new Axis('time since this page was opened', secondTicks);
  const curve = memoryCard({
    x, height: 220, when: (t) => ({time: seconds(t)}),
    history: () => ({live: {xs: at, ys: live}, reserved: {xs: at, ys: reserved}, end: at[at.length - 1] + period / 1e3}),
  });
  const [trouble, summary, tables] = [el('div', 'column'), el('div', 'column'), el('div', 'column')];
  main.append(trouble, summary, curve.element, tables);

  // A click is lost if its element is replaced between the press and the release.
  let pressed = false;
  tables.addEventListener('pointerdown', (e) => { pressed = e.button === 0; });
  for (const type of ['pointerup', 'pointercancel']) addEventListener(type, () => { pressed = false; });

  /** @param {LiveData} data */
  function show(data) {
    const now = performance.now() / 1e3;
    at.push(at.length > 0 ? now : 0);
    live.push(data.live_bytes);
    reserved.push(data.reserved_bytes);
    if (at.length > kept) for (const column of [at, live, reserved]) column.shift();
    x.cover(at[0], Math.max(now + period / 1e3, at[0] + 30));
    curve.plot.redraw();
    summary.replaceChildren(figures({live: bytes(data.live_bytes), reserved: bytes(data.reserved_bytes), blocks: number(data.live_blocks)}));

    const selection = getSelection();
    if (pressed || (selection?.type === 'Range' && tables.contains(selection.anchorNode))) return; // someone is copying from them
    const controls = () => [.../** @type {NodeListOf<HTMLElement>} */ (tables.querySelectorAll('a, summary'))];
    const focused = controls().findIndex((control) => control === document.activeElement);
    const open = new Set([...tables.querySelectorAll('details[open] pre')].map((pre) => pre.textContent));
    tables.replaceChildren(el('div', 'pair', layersCard(data), ...(data.tenants.length > 0 ? [tenantsCard(data)] : [])), holdersCard(data, open));
    controls()[focused]?.focus({preventScroll: true});
  }

  async function poll() {
    try {
      const response = await fetch('stats');
      if (!response.ok) throw new Error(`HTTP status ${response.status}`);
      show(await response.json());
      trouble.replaceChildren();
    } catch (error) {
      trouble.replaceChildren(verdict('bad', 'The program does not answer', `These are the last figures that it gave. ${error}`));
    }
    setTimeout(poll, period);
  }

  show(first);
  setTimeout(poll, period);
});
