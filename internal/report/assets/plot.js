// @ts-check
/// <reference path="axis.js" />

/**
 * What is under the pointer.
 * @typedef {object} Details
 * @property {Record<string, Content>} facts By name.
 * @property {number} x0
 * @property {number} [x1] With y0 and y1 it makes a box. With none of the three, x0 is marked with a rule.
 * @property {number} [y0]
 * @property {number} [y1]
 */

/**
 * @typedef {object} Picture
 * @property {string} label For those who cannot see it.
 * @property {number} height In CSS pixels.
 * @property {Axis} x
 * @property {Axis} y
 * @property {() => void} [prepare] Called before the axes are drawn.
 * @property {(c: CanvasRenderingContext2D, plot: Plot) => void} paint
 * @property {(x: number, y: number, plot: Plot) => Details | null} describe
 */

const margin = {left: 92, right: 12, top: 8, bottom: 38};

/** How far a mouse and a finger may be from what they mean, in CSS pixels. */
const reach = {mouse: 2, touch: 12};

/** A canvas with axes, zoom and details on hover or a tap. Positions are CSS pixels from the corner of the area inside the axes. */
class Plot {
  canvas = el('canvas');
  box = el('div', 'box');
  tip = el('dl', 'tip');
  element = el('div', 'plot', this.canvas, this.box, this.tip);
  width = 1;
  height = 1;
  scale = 1; // canvas pixels to a CSS pixel
  pending = false;
  reach = reach.mouse; // of the pointer that was used last
  /** @type {{x: number, y: number, pans: boolean} | null} */
  drag = null;

  /** @param {Picture} picture */
  constructor(picture) {
    this.picture = picture;
    this.x = picture.x;
    this.y = picture.y;
    this.element.style.height = `${picture.height}px`;
    Object.assign(this.canvas, {role: 'img', ariaLabel: picture.label});
    this.hideDetails();

    const redraw = () => this.redraw();
    for (const axis of [this.x, this.y]) axis.listeners.push(redraw);
    new ResizeObserver(redraw).observe(this.element);
    matchMedia('(prefers-color-scheme: dark)').addEventListener('change', redraw);
    this.canvas.addEventListener('pointermove', (e) => (this.drag ? this.continueDrag(e) : this.showDetails(e)));
    for (const type of /** @type {const} */ (['pointerenter', 'pointerdown'])) {
      this.canvas.addEventListener(type, (e) => { this.reach = e.pointerType === 'touch' ? reach.touch : reach.mouse; });
    }
    // A finger leaves as soon as it is lifted, so its details stay until the page is touched elsewhere or scrolled.
    this.canvas.addEventListener('pointerleave', (e) => e.pointerType === 'touch' || this.hideDetails());
    addEventListener('pointerdown', (e) => e.target === this.canvas || this.hideDetails());
    addEventListener('scroll', () => this.hideDetails());
    if (this.x.zooms) this.listenForZoom();
    else this.canvas.addEventListener('pointerup', (e) => this.showDetails(e));
  }

  /** @param {number} x */
  left(x) { return ((x - this.x.lo) / this.x.span) * this.width; }
  /** @param {number} y */
  top(y) { return ((this.y.hi - y) / this.y.span) * this.height; }
  /** @param {number} left */
  xAt(left) { return this.x.lo + (left / this.width) * this.x.span; }
  /** @param {number} top */
  yAt(top) { return this.y.hi - (top / this.height) * this.y.span; }

  /** @param {MouseEvent} e */
  pointer(e) {
    const corner = this.canvas.getBoundingClientRect();
    const x = e.clientX - corner.left - margin.left, y = e.clientY - corner.top - margin.top;
    return {x: clamp(x, 0, this.width), y: clamp(y, 0, this.height), inside: x >= 0 && x <= this.width && y >= 0 && y <= this.height};
  }

  redraw() {
    if (this.pending) return;
    this.pending = true;
    requestAnimationFrame(() => {
      this.pending = false;
      this.draw();
    });
  }

  draw() {
    const {clientWidth, clientHeight} = this.element;
    this.width = Math.max(clientWidth - margin.left - margin.right, 1);
    this.height = Math.max(clientHeight - margin.top - margin.bottom, 1);
    this.scale = Math.min(devicePixelRatio, 2);
    this.canvas.width = Math.round(clientWidth * this.scale);
    this.canvas.height = Math.round(clientHeight * this.scale);
    const c = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext('2d'));
    c.setTransform(this.scale, 0, 0, this.scale, Math.round(margin.left * this.scale), Math.round(margin.top * this.scale));
    c.font = `12px ${getComputedStyle(this.element).fontFamily}`;
    c.textBaseline = 'middle';
    this.picture.prepare?.();
    this.drawAxes(c);
    c.beginPath();
    c.rect(0, 0, this.width, this.height);
    c.clip();
    this.picture.paint(c, this);
  }

  /** @param {CanvasRenderingContext2D} c */
  drawAxes(c) {
    const xs = this.x.ticks(this.x.lo, this.x.hi, this.width / 90), ys = this.y.ticks(this.y.lo, this.y.hi, this.height / 30);
    c.fillStyle = themed('rule');
    for (const [y] of ys) c.fillRect(0, Math.round(this.top(y)), this.width, 1);
    for (const [x] of xs) c.fillRect(Math.round(this.left(x)), this.height, 1, 5);
    c.fillRect(0, this.height, this.width, 1);
    c.fillStyle = themed('faint');
    c.textAlign = 'right';
    for (const [y, text] of ys) c.fillText(text, -8, this.top(y), margin.left - 24);
    c.textAlign = 'center';
    for (const [x, text] of xs) {
      c.fillText(text, Math.min(this.left(x), this.width + margin.right - c.measureText(text).width / 2), this.height + 14);
    }
    c.fillText(this.x.name, this.width / 2, this.height + 31);
    c.save();
    c.rotate(-Math.PI / 2);
    c.fillText(this.y.name, -this.height / 2, 7 - margin.left);
    c.restore();
  }

  /**
   * Draws a dashed line from top to bottom, with a label on the side that has room.
   * @param {CanvasRenderingContext2D} c @param {number} x @param {string} colour @param {string} text
   */
  flag(c, x, colour, text) {
    const left = Math.round(this.left(x)), width = c.measureText(text).width + 12;
    if (left < 0 || left > this.width) return;
    c.fillStyle = colour;
    for (let top = 0; top < this.height; top += 8) c.fillRect(left - 1, top, 2, 5);
    const from = left + width < this.width ? left : left - width;
    c.fillRect(from, 0, width, 19);
    c.fillStyle = themed('card');
    c.textAlign = 'left';
    c.fillText(text, from + 6, 10);
  }

  /**
   * Draws a dashed line from side to side, with a label at its left end.
   * @param {CanvasRenderingContext2D} c @param {number} y @param {string} colour @param {string} text
   */
  level(c, y, colour, text) {
    const top = Math.round(this.top(y));
    c.fillStyle = colour;
    for (let left = 0; left < this.width; left += 8) c.fillRect(left, top, 5, 1);
    c.textAlign = 'left';
    c.fillText(text, 4, top < 16 && top >= 0 ? top + 10 : top - 8);
  }

  /** @param {string} kind @param {number} x0 @param {number} y0 @param {number} x1 @param {number} y1 */
  showBox(kind, x0, y0, x1, y1) {
    const [left, right] = [x0, x1].map((x) => clamp(x, 0, this.width)).sort((a, b) => a - b);
    const [top, bottom] = [y0, y1].map((y) => clamp(y, 0, this.height)).sort((a, b) => a - b);
    Object.assign(this.box, {className: 'box ' + kind, hidden: false});
    Object.assign(this.box.style, {
      left: `${margin.left + left}px`, top: `${margin.top + top}px`, width: `${right - left}px`, height: `${bottom - top}px`,
    });
  }

  hideDetails() { this.box.hidden = this.tip.hidden = true; }

  /** @param {MouseEvent} e */
  showDetails(e) {
    const at = this.pointer(e);
    const details = at.inside && this.picture.describe(this.xAt(at.x), this.yAt(at.y), this);
    if (!details) return this.hideDetails();
    const {facts, x0, x1 = x0, y0 = this.y.lo, y1 = this.y.hi} = details;
    this.showBox(details.x1 === undefined ? 'rule' : '', this.left(x0), this.top(y0), this.left(x1), this.top(y1));
    this.tip.replaceChildren(...Object.entries(facts).flatMap(([name, value]) => [el('dt', '', name), el('dd', '', value)]));
    this.tip.hidden = false;
    /** @type {(at: number, size: number, room: number) => string} */
    const beside = (at, size, room) => `${Math.max(at + 16 + size < room ? at + 16 : at - 16 - size, 0)}px`;
    this.tip.style.left = beside(e.clientX, this.tip.offsetWidth, document.documentElement.clientWidth);
    this.tip.style.top = beside(e.clientY, this.tip.offsetHeight, innerHeight);
  }

  /** @param {number} factor @param {number} [x] @param {number} [y] */
  zoom(factor, x, y) {
    this.hideDetails();
    this.x.zoom(factor, x);
    this.y.zoom(factor, y);
  }

  reset() { this.zoom(Number.MAX_SAFE_INTEGER); }

  /** Returns buttons that zoom. */
  tools() {
    return el('span', '', button('+', () => this.zoom(0.5), 'Zoom in'), button('−', () => this.zoom(2), 'Zoom out'), button('Reset', () => this.reset()));
  }

  listenForZoom() {
    /** @type {Record<string, () => void>} */
    const keys = {
      '+': () => this.zoom(0.5), '=': () => this.zoom(0.5), '-': () => this.zoom(2), '0': () => this.reset(),
      ArrowLeft: () => this.x.pan(-0.2), ArrowRight: () => this.x.pan(0.2), ArrowDown: () => this.y.pan(-0.2), ArrowUp: () => this.y.pan(0.2),
    };
    this.canvas.tabIndex = 0;
    this.canvas.addEventListener('keydown', (e) => {
      if (e.ctrlKey || e.metaKey || e.altKey || !Object.hasOwn(keys, e.key)) return;
      e.preventDefault();
      this.hideDetails();
      keys[e.key]();
    });
    this.canvas.addEventListener('wheel', (e) => {
      const at = this.pointer(e);
      // With nothing to zoom out of, the wheel scrolls the page.
      if (!at.inside || (e.deltaY >= 0 && !this.x.zoomed && !this.y.zoomed)) return;
      e.preventDefault();
      const pixels = e.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? e.deltaY : 40 * e.deltaY;
      this.zoom(2 ** clamp(pixels / 240, -1, 1), this.xAt(at.x), this.yAt(at.y));
    }, {passive: false});
    this.canvas.addEventListener('dblclick', () => this.reset());
    this.canvas.addEventListener('pointerdown', (e) => {
      if (e.button !== 0) return;
      this.canvas.setPointerCapture(e.pointerId);
      this.drag = {...this.pointer(e), pans: e.shiftKey};
      this.hideDetails();
    });
    this.canvas.addEventListener('pointerup', (e) => this.endDrag(e));
    this.canvas.addEventListener('pointercancel', () => { this.drag = null; });
  }

  /** A drag that is nearly flat or nearly upright selects on one axis only. @param {MouseEvent} e */
  selection(e) {
    const least = 4 + this.reach, to = this.pointer(e), from = this.drag ?? to;
    const wide = Math.abs(to.x - from.x) >= least, tall = this.y.zooms && Math.abs(to.y - from.y) >= least;
    return {
      empty: !wide && !tall,
      left: wide ? Math.min(from.x, to.x) : 0, right: wide ? Math.max(from.x, to.x) : this.width,
      top: tall ? Math.min(from.y, to.y) : 0, bottom: tall ? Math.max(from.y, to.y) : this.height,
    };
  }

  /** @param {MouseEvent} e */
  continueDrag(e) {
    if (this.drag?.pans) {
      const to = this.pointer(e);
      this.x.pan((this.drag.x - to.x) / this.width);
      this.y.pan((to.y - this.drag.y) / this.height);
      Object.assign(this.drag, to);
      return;
    }
    const s = this.selection(e);
    if (s.empty) this.hideDetails();
    else this.showBox('selection', s.left, s.top, s.right, s.bottom);
  }

  /** @param {MouseEvent} e */
  endDrag(e) {
    const s = this.selection(e), panned = this.drag?.pans;
    this.drag = null;
    if (s.empty || panned) return this.showDetails(e); // a tap is the only hover on a touch screen
    this.hideDetails();
    this.x.show(this.xAt(s.left), this.xAt(s.right));
    this.y.show(this.yAt(s.bottom), this.yAt(s.top));
  }
}
