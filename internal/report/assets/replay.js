// @ts-check
/// <reference path="map.js" />

/**
 * One stack's report, as "weir replay --json" prints it, with its packed trace.
 * @typedef {object} StackData
 * @property {string} memory
 * @property {string} status
 * @property {number} allocations
 * @property {number} peak_live_bytes
 * @property {number} peak_reserved_bytes
 * @property {number} [capacity_bytes]
 * @property {number | null} ns_per_pair
 * @property {number | null} driver_calls_per_pair
 * @property {FailureData} [failure]
 * @property {number} [survived_line]
 * @property {string} [error]
 * @property {string} trace
 */

/**
 * @typedef {object} FailureData
 * @property {number} line
 * @property {string} action
 * @property {number} size
 * @property {string} stream
 * @property {number} live_bytes
 * @property {'size' | 'total' | 'fragmentation' | 'rounding'} [cause]
 * @property {number} [available_bytes]
 * @property {number} [largest_free_bytes]
 */

/**
 * @typedef {object} ReplayData
 * @property {string} device
 * @property {string[]} warnings
 * @property {string[]} streams
 * @property {number} last_line
 * @property {string} blocks
 * @property {StackData[]} stacks
 * @property {number} first The stack to show at the start.
 * @property {boolean} recommended Whether that one is.
 * @property {number} needed_bytes The log's peak, with the request that ended the recorded run.
 */

/**
 * The stack that is on the screen. Its history stops at the time end.
 * @typedef {{stack: StackData, placement: Placement, live: ReturnType<typeof liveBytes>, reserved: Steps, end: number}} Shown
 */

/** @param {number} n */
const exactBytes = (n) => (n < 1024 ? bytes(n) : `${bytes(n)} (${number(n)} bytes)`);

/** @param {number | null} n */
const ifKnown = (n, unit = '') => (n === null ? '–' : threeDigits(n) + unit);

/** @param {StackData} stack @param {ReplayData} data */
function replayVerdict(stack, data) {
  const {status, memory, failure, error = '', survived_line: survived, capacity_bytes: capacity = Infinity} = stack;
  if (status === 'ok') {
    const lines = survived ? [`The request on line ${number(survived)}, which failed in the recorded run, succeeds here.`] : [];
    return verdict('good', `${memory} serves every request${isRecommended(stack, data) ? ', and is recommended' : ''}`, ...lines);
  }
  if (!failure?.cause) return verdict('bad', `${memory}: ${spoken(status)}`, error);
  const live = bytes(failure.live_bytes), available = bytes(failure.available_bytes ?? 0);
  const [how, why] = {
    size: [': the request is too large for it', 'The stack lends no block so large, however much is free.'],
    total: [': the total is too much', `With the ${live} that is live, that is more than the capacity of ${bytes(capacity)}.`],
    fragmentation: [' through fragmentation',
      `${available} is free in all, but the largest piece that the stack holds is ${bytes(failure.largest_free_bytes ?? 0)}.`],
    rounding: [' through rounding', `Only ${live} is live, but the stack takes more than it is asked for, in bins, pages, chunks or padding.`],
  }[failure.cause];
  const lines = [`Line ${number(failure.line)} asks for ${bytes(failure.size)} on stream ${failure.stream}. ${why}`];
  if (data.needed_bytes > capacity) {
    lines.push(`The log's own peak of ${bytes(data.needed_bytes)} exceeds the capacity of ${bytes(capacity)}, so no stack can play it in that.`);
  }
  return verdict('bad', `${memory} runs out of memory${how}`, ...lines, hint(error));
}

/** @param {StackData} stack @param {ReplayData} data */
const isRecommended = (stack, {recommended, stacks, first}) => recommended && stack === stacks[first];

/** @param {ReplayData} data @param {(stack: StackData) => void} choose */
function comparison(data, choose) {
  const {stacks, first} = data, most = Math.max(...stacks.map((s) => s.peak_reserved_bytes));
  return card('Stacks', [], table(['stack', 'result', 'peak reserved', '', 'time a pair', 'driver calls a pair'], stacks.map((s, i) => [
    choice('radio', s.memory, i === first, () => choose(s)),
    el('span', s.status === 'ok' ? 'good' : 'bad',
      (isRecommended(s, data) ? 'recommended' : spoken(s.status)) +
      (s.failure ? ` at line ${number(s.failure.line)}` : '') + (s.failure?.cause ? ` (${s.failure.cause})` : '')),
    bytes(s.peak_reserved_bytes), bar(s.peak_reserved_bytes, most, 'var(--reserved)'),
    ifKnown(s.ns_per_pair, ' ns'), ifKnown(s.driver_calls_per_pair),
  ])));
}

class ReplayPage {
  time = new Axis('line of the log', wholeTicks, 4);
  addresses = new Axis('address, with unused ranges left out', byteTicks, 2 * addressUnit);
  summary = el('div', 'column');
  holders = el('div', 'pair');
  /** The index of the block that is outlined, or -1. */
  picked = -1;

  /** @param {ReplayData} data @param {Blocks} blocks @param {Shown} shown */
  constructor(data, blocks, shown) {
    this.data = data;
    this.blocks = blocks;
    this.shown = shown;
    this.raster = new BlockMap(blocks);
    this.curve = memoryCard({
      x: this.time, height: 190, history: () => this.shown,
      when: (x) => ({line: number(Math.floor(x))}),
      decorate: (c, plot) => {
        const {capacity_bytes: capacity} = this.shown.stack;
        if (capacity) plot.level(c, capacity, themed('note'), `capacity ${bytes(capacity)}`);
        this.markRequest(c, plot);
      },
    });
    this.map = new Plot({
      label: 'Blocks by address and time, coloured by stream', height: 480, x: this.time, y: this.addresses,
      paint: (c, plot) => this.paintMap(c, plot), describe: (x, y) => this.describe(x, y),
    });
    this.show(shown);
  }

  /** @param {ReplayData} data @param {Blocks} blocks @param {StackData} stack @returns {Promise<Shown>} */
  static async load(data, blocks, stack) {
    const placement = await readPlacement(stack.trace, blocks);
    const last = stack.failure ? Math.max(stack.failure.line - 1, 0) : data.last_line;
    return {stack, placement, reserved: placement.reserved, live: liveBytes(blocks, placement.offset.length, last), end: last + 1};
  }

  cards() {
    const {streams} = this.data, listed = streamColours.length;
    const legend = el('div', 'legend', el('span', 'faint', 'stream'), ...streams.slice(0, listed).map((_, i) => this.streamLabel(i)));
    if (streams.length > listed) legend.append(`and ${number(streams.length - listed)} more, in the same colours`);
    const map = card('Blocks', [legend, this.map.tools()], this.map.element,
      hint('Drag or scroll to zoom, shift-drag to move, double-click to reset. Or use + − 0 and the arrow keys. ' +
        'Hover over a block or tap it for its details. A pale block is thinner than a pixel.'));
    return [this.summary, this.curve.element, map, this.holders];
  }

  /** @param {number} stream */
  streamLabel(stream) { return swatch(streamColour(stream), this.data.streams[stream]); }

  /** @param {Shown} shown */
  show(shown) {
    const {stack, placement, end} = (this.shown = shown), {lo, hi, zoomed} = this.time;
    this.picked = -1;
    this.time.cover(0, stack.failure ? end * 1.04 : end);
    if (zoomed) this.time.show(lo, hi); // to compare one moment between stacks
    this.addresses.cover(0, 1.06 * Math.max(placement.extent, Math.min(this.request(), 2 * placement.extent)));
    this.addresses.reset();
    this.curve.plot.redraw();
    this.summary.replaceChildren(replayVerdict(stack, this.data), figures({
      'allocations in the log': number(stack.allocations), 'peak live in the log': bytes(stack.peak_live_bytes),
      'peak reserved': bytes(stack.peak_reserved_bytes), ...(stack.capacity_bytes && {capacity: bytes(stack.capacity_bytes)}),
      ...(stack.ns_per_pair !== null && {'time a pair': ifKnown(stack.ns_per_pair, ' ns'), 'driver calls a pair': ifKnown(stack.driver_calls_per_pair)}),
      device: this.data.device,
    }));
    this.holders.replaceChildren(...(stack.failure ? this.holdersAt(end - 1, 'at the failure') : this.holdersAt(shown.live.peakLine, 'at the peak')));
  }

  /** Returns the size of the request that failed, or 0. */
  request() {
    const {failure} = this.shown.stack;
    return failure?.action === 'allocate' ? failure.size : 0;
  }

  /** @param {CanvasRenderingContext2D} c @param {Plot} plot */
  markRequest(c, plot) {
    const {failure, survived_line: survived} = this.shown.stack;
    if (failure) plot.flag(c, failure.line, themed('bad'), `${failure.action} ${bytes(failure.size)} fails`);
    else if (survived) plot.flag(c, survived, themed('note'), 'the recorded run failed here');
  }

  /** @param {number} i */
  bounds(i) {
    const {from, to, size} = this.blocks, {placement: {offset}, end} = this.shown;
    return {x0: from[i], x1: Math.min(to[i], end), y0: offset[i], y1: offset[i] + size[i]};
  }

  /** @param {CanvasRenderingContext2D} c @param {Plot} plot */
  paintMap(c, plot) {
    const {placement, end} = this.shown;
    this.raster.paint(c, plot, placement, end);
    if (this.request() > 0) { // to scale, beside the holes that it did not fit
      const height = clamp((this.request() / plot.y.span) * plot.height, 2, plot.height);
      c.fillStyle = themed('bad');
      c.fillRect(plot.left(end) + 6, plot.height - height, 24, height);
    }
    if (this.picked >= 0) {
      const {x0, x1, y0, y1} = this.bounds(this.picked);
      c.strokeStyle = themed('ink');
      c.lineWidth = 2;
      c.strokeRect(plot.left(x0), plot.top(y1), plot.left(x1) - plot.left(x0), plot.top(y0) - plot.top(y1));
    }
    this.markRequest(c, plot);
  }

  /** @param {number} x @param {number} y @returns {Details | null} */
  describe(x, y) {
    const {stack: {failure}, placement, end} = this.shown, {from, to, size, stream, freedOn} = this.blocks;
    if (failure && x >= end) {
      return {x0: end, facts: {
        failed: `${failure.action}, line ${number(failure.line)}`, size: exactBytes(failure.size), stream: failure.stream, cause: failure.cause ?? 'see above',
      }};
    }
    const i = this.raster.blockAt(this.map, x, y);
    if (i < 0) return null;
    /** @type {(line: number, stream: number) => Content} */
    const event = (line, on) => el('span', '', `line ${number(line)}, on `, this.streamLabel(on));
    return {...this.bounds(i), facts: {
      size: exactBytes(size[i]), address: '0x' + placement.address(placement.offset[i]).toString(16),
      allocated: event(from[i], stream[i]), freed: to[i] < Infinity ? event(to[i], freedOn[i]) : 'never',
    }};
  }

  /** Zooms to a block. @param {number} i */
  pick(i) {
    const {x0, x1, y0, y1} = this.bounds((this.picked = i));
    this.time.show(x0 - (x1 - x0) / 2, x1 + (x1 - x0) / 2);
    this.addresses.show(y0 - 2 * (y1 - y0), y1 + 2 * (y1 - y0));
    this.map.element.scrollIntoView({block: 'nearest'});
  }

  /** Returns cards that say what is live after a line. @param {number} line @param {string} when */
  holdersAt(line, when) {
    const listed = 8, {from, to, size, stream} = this.blocks, {placement, live} = this.shown;
    const sums = this.data.streams.map((_, stream) => ({stream, blocks: 0, bytes: 0}));
    /** @type {number[]} */
    const largest = [];
    for (let i = 0; i < placement.offset.length && from[i] <= line; i++) {
      if (to[i] <= line) continue;
      sums[stream[i]].blocks++;
      sums[stream[i]].bytes += size[i];
      if (largest.length < listed || size[i] > size[largest[listed - 1]]) {
        largest.push(i);
        largest.sort((a, b) => size[b] - size[a]).splice(listed);
      }
    }
    if (largest.length === 0) return [];
    const streams = sums.filter((s) => s.blocks > 0).sort((a, b) => b.bytes - a.bytes);
    return [
      card(`Largest blocks ${when}`, [], table(['stream', 'size', 'allocated on line', 'freed on line', ''], largest.map((i) => [
        this.streamLabel(stream[i]), bytes(size[i]), number(from[i]), to[i] < Infinity ? number(to[i]) : 'never', button('Show', () => this.pick(i)),
      ]))),
      card(`Streams ${when}`, [el('span', 'faint', `${bytes(live.ys[line])} live on ${plural(streams.length, 'stream')} after line ${number(line)}`)],
        table(['stream', 'blocks', 'live', ''], streams.slice(0, listed).map((s) => [
          this.streamLabel(s.stream), number(s.blocks), bytes(s.bytes), bar(s.bytes, streams[0].bytes, streamColour(s.stream)),
        ]))),
    ];
  }
}

start(async (/** @type {ReplayData} */ data, main) => {
  const blocks = await readBlocks(data.blocks);
  let wanted = data.stacks[data.first];
  const page = new ReplayPage(data, blocks, await ReplayPage.load(data, blocks, wanted));
  if (data.stacks.length > 1) {
    main.append(comparison(data, async (stack) => {
      main.setAttribute('aria-busy', 'true');
      const shown = await ReplayPage.load(data, blocks, (wanted = stack));
      if (wanted !== stack) return; // a later choice has overtaken this one
      page.show(shown);
      main.setAttribute('aria-busy', 'false');
    }));
  }
  main.append(...page.cards());
  if (data.warnings?.length) main.append(verdict('note', 'The log was mended', ...data.warnings));
});
