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
 * @property {string} started
 * @property {number} functions Of which holders has the first.
 * @property {{function: string, stack: string, call_stacks: number, live_blocks: number, live_bytes: number, peak_bytes: number, allocated_bytes: number}[]} holders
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

/** @param {LiveData['holders'][number]} holder @param {boolean} open */
function callStack(holder, open) {
  if (!holder.stack) return '(call stacks are off)';
  const which = holder.call_stacks > 1 ? [hint(`The one that holds most, of ${plural(holder.call_stacks, 'call stack')}:`)] : [];
  return Object.assign(el('details', '', el('summary', '', holder.function), ...which, el('pre', '', holder.stack)), {open});
}

/** @param {LiveData} data @param {Set<string | null>} open The functions that are unfolded. */
function holdersCard({tracked, holders, functions: all}, open) {
  if (!tracked) return card('Holders', [], el('p', 'faint', 'Put a track layer in the stack, as in "track > pool", to see who holds the memory.'));
  const most = Math.max(...holders.map((h) => h.live_bytes));
  // A download that fails leaves the page as it is.
  const link = Object.assign(el('a', '', 'profile for go tool pprof'), {href: 'profile', download: 'weir.pprof'});
  const shown = el('span', 'faint', all > holders.length ? `the first ${holders.length} of ${number(all)}` : '');
  return card('Holders', [shown, link], table(['allocated by', 'blocks', 'live', '', 'at the peak', 'ever allocated'], holders.map((h) => [
    callStack(h, open.has(h.function)),
    number(h.live_blocks), bytes(h.live_bytes), bar(h.live_bytes, most), bytes(h.peak_bytes), bytes(h.allocated_bytes),
  ])));
}

const period = 1000, patience = 3000; // milliseconds between questions, and for an answer
const keptSamples = 600;

/** Returns the program's figures, or why there are none. @returns {Promise<LiveData | string>} */
async function ask() {
  try {
    const response = await fetch('stats', {signal: AbortSignal.timeout(patience)});
    if (!response.ok) return `Its address gives HTTP status ${response.status}.`;
    const data = await response.json();
    if (Array.isArray(data?.layers)) return data;
  } catch (error) {
    if (error instanceof DOMException) return `It has been silent for more than ${seconds(patience / 1e3)}, so it may be hung or stopped.`;
    if (error instanceof TypeError) return 'It has ended, or cannot be reached.';
  }
  return 'Something else answers at its address.';
}

class LivePage {
  /** @type {number[]} */ at = [];
  /** @type {(number | undefined)[]} */ live = [];
  /** @type {(number | undefined)[]} */ reserved = [];
  /** @type {number[]} */ restarts = [];
  time = new Axis('time since this page was opened', secondTicks);
  trouble = el('div', 'column');
  summary = el('div', 'column');
  tables = el('div', 'column');
  /** It floats, so that the text does not move under someone who is selecting it. */
  paused = el('p', 'toast note', 'The tables are paused while text in them is selected.');
  /** A click is lost if its element is replaced between the press and the release. */
  pressed = false;
  answered = new Date();

  /** @param {LiveData} first */
  constructor(first) {
    this.started = first.started;
    this.curve = memoryCard({
      x: this.time, height: 220, when: (t) => ({time: seconds(t)}),
      history: () => ({live: {xs: this.at, ys: this.live}, reserved: {xs: this.at, ys: this.reserved}, end: this.end()}),
      decorate: (c, plot) => this.restarts.forEach((at) => plot.flag(c, at, themed('note'), 'restart')),
    });
    this.tables.addEventListener('pointerdown', (e) => { this.pressed = e.button === 0; });
    for (const type of ['pointerup', 'pointercancel']) addEventListener(type, () => { this.pressed = false; });
    this.paused.hidden = true;
    document.addEventListener('selectionchange', () => { this.paused.hidden = !this.selecting(); });
    this.show(first);
  }

  end() { return this.at[this.at.length - 1] + period / 1e3; }

  selecting() {
    const selection = getSelection();
    return selection?.type === 'Range' && this.tables.contains(selection.anchorNode);
  }

  /** Adds a sample to the curve, or with no data a gap. @param {number} at @param {LiveData} [data] */
  sample(at, data) {
    this.at.push(at);
    this.live.push(data?.live_bytes);
    this.reserved.push(data?.reserved_bytes);
    if (this.at.length > keptSamples) for (const column of [this.at, this.live, this.reserved]) column.shift();
    this.time.cover(this.at[0], Math.max(this.end(), this.at[0] + 30));
    this.curve.plot.redraw();
  }

  /** @param {LiveData} data */
  show(data) {
    const now = this.at.length > 0 ? performance.now() / 1e3 : 0;
    this.answered = new Date();
    if (data.started !== this.started) {
      this.started = data.started;
      this.restarts.push(now);
    }
    this.sample(now, data);
    this.trouble.replaceChildren();
    if (this.restarts.length > 0) {
      this.trouble.append(verdict('note', `The program restarted at ${new Date(this.started).toLocaleTimeString()}`,
        'The figures and tables are of the new run. The curve before its mark is of an earlier one.'));
    }
    this.summary.replaceChildren(figures({live: bytes(data.live_bytes), reserved: bytes(data.reserved_bytes), blocks: number(data.live_blocks)}));
    if (!this.pressed && !this.selecting()) this.showTables(data);
  }

  /** @param {LiveData} data */
  showTables(data) {
    const {tables} = this;
    const controls = () => [.../** @type {NodeListOf<HTMLElement>} */ (tables.querySelectorAll('a, summary'))];
    const focused = controls().findIndex((control) => control === document.activeElement);
    const open = new Set([...tables.querySelectorAll('details[open] summary')].map((summary) => summary.textContent));
    tables.replaceChildren(el('div', 'pair', layersCard(data), ...(data.tenants.length > 0 ? [tenantsCard(data)] : [])), holdersCard(data, open));
    controls()[focused]?.focus({preventScroll: true});
  }

  /** @param {string} why */
  showSilence(why) {
    // One sample stands for the whole gap, so the program's last minutes stay on the curve however long it lasts.
    if (this.live[this.live.length - 1] !== undefined) this.sample(this.end());
    this.trouble.replaceChildren(verdict('bad', 'The program does not answer',
      `${why} These are the last figures that it gave, at ${this.answered.toLocaleTimeString()}.`));
    this.tables.querySelector('a')?.replaceWith(el('span', 'faint', 'no profile while it does not answer'));
  }

  async poll() {
    const answer = await ask();
    setTimeout(() => this.poll(), period);
    if (typeof answer === 'string') this.showSilence(answer);
    else this.show(answer);
  }
}

start((/** @type {LiveData} */ first, main) => {
  const page = new LivePage(first);
  main.append(page.trouble, page.summary, page.curve.element, page.tables, page.paused);
  setTimeout(() => page.poll(), period);
});
