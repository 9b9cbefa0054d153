// @ts-check
// The parts that pages are built from. A string only ever becomes a text node.

/** @typedef {Node | string} Content */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...Content} children
 */
function el(tag, className = '', ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

/**
 * Builds the page from its data, or says why it could not.
 * @param {(data: any, main: HTMLElement) => void | Promise<void>} build
 */
async function start(build) {
  const main = /** @type {HTMLElement} */ (document.querySelector('main'));
  try {
    await build(JSON.parse(document.getElementById('data')?.textContent ?? ''), main);
  } catch (error) {
    main.append(verdict('bad', 'This page could not be drawn', String(error)));
    throw error;
  } finally {
    main.setAttribute('aria-busy', 'false');
  }
}

/** @param {string} name A colour of the style sheet. */
const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue('--' + name).trim();

/** @param {number} n @param {number} [decimals] */
const number = (n, decimals = 0) => n.toLocaleString('en-US', {minimumFractionDigits: decimals, maximumFractionDigits: decimals});

/** @param {number} n @param {string} noun One that takes an s. */
const plural = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;

/** @param {number} n */
function byteUnit(n) {
  const power = Math.min(Math.floor(Math.log2(Math.max(Math.abs(n), 1)) / 10), 6);
  return {size: 1024 ** power, name: ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB', 'EiB'][power]};
}

/** @param {number} n */
const threeDigits = (n) => n.toLocaleString('en-US', n < 1000 ? {maximumSignificantDigits: 3} : {maximumFractionDigits: 0});

/** @param {number} n */
function bytes(n) {
  const unit = byteUnit(n);
  return `${threeDigits(n / unit.size)} ${unit.name}`;
}

/** @param {number} s */
const seconds = (s) => (s < 1 ? `${threeDigits(s * 1e3)} ms` : `${threeDigits(s)} s`);

/** @param {string} status As in a JSON report. */
const spoken = (status) => status.replaceAll('_', ' ');

/** @param {string} text */
const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {string} title @param {Content[]} tools @param {...Content} children */
const card = (title, tools, ...children) => el('section', '', el('header', '', el('h2', '', title), ...tools), ...children);

/** @param {...Content} children */
const hint = (...children) => el('p', 'hint', ...children);

/**
 * @param {'good' | 'bad' | 'note'} tone
 * @param {string} headline
 * @param {...Content} lines
 */
const verdict = (tone, headline, ...lines) =>
  el('div', 'verdict ' + tone, el('strong', '', headline), ...lines.map((line) => (typeof line === 'string' ? el('p', '', line) : line)));

/** @param {Record<string, string>} values By name. */
const figures = (values) =>
  el('dl', 'figures', ...Object.entries(values).map(([name, value]) => el('div', '', el('dt', '', name), el('dd', '', value))));

/** @param {string[]} heads @param {Content[][]} rows */
const table = (heads, rows) =>
  el('div', 'table', el('table', '',
    el('thead', '', el('tr', '', ...heads.map((head) => el('th', '', head)))),
    el('tbody', '', ...rows.map((row) => el('tr', '', ...row.map((cell, i) => headed(el('td', '', cell), heads[i])))))));

/** On a narrow screen each cell shows its column's head. @param {HTMLElement} cell @param {string} head */
function headed(cell, head) {
  cell.dataset.head = head;
  return cell;
}

/** @param {number} part @param {number} whole @param {string} [colour] */
function bar(part, whole, colour = '') {
  const element = el('span', 'bar');
  element.style.width = `${whole > 0 ? (100 * Math.max(part, 0)) / whole : 0}%`;
  element.style.background = colour;
  return element;
}

/** @param {string} colour @param {string} name */
function swatch(colour, name) {
  const square = el('span', 'swatch');
  square.style.background = colour;
  return el('span', '', square, name);
}

/** @param {string} text @param {() => void} action @param {string} [label] For a text that is only a sign. */
function button(text, action, label) {
  const element = el('button', '', text);
  if (label) element.title = element.ariaLabel = label;
  element.addEventListener('click', action);
  return element;
}

/**
 * @param {'checkbox' | 'radio'} type
 * @param {Content} content
 * @param {boolean} checked
 * @param {(checked: boolean) => void} change
 */
function choice(type, content, checked, change) {
  const input = Object.assign(el('input'), {type, checked, name: type});
  input.addEventListener('change', () => change(input.checked));
  return el('label', '', input, content);
}
