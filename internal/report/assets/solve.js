// @ts-check
/// <reference path="steps.js" />

/**
 * @typedef {object} Phase
 * @property {string} name
 * @property {number} from In seconds since the start.
 * @property {number} to
 * @property {number} live Bytes at its end.
 * @property {number} peak The most bytes that were live at any time up to its end.
 */

/**
 * A residual that was computed afresh from x.
 * @typedef {object} Check
 * @property {number} iteration
 * @property {number | null} residual
 * @property {string} [method] The one that went on from there, if that was the first or a change.
 */

/**
 * The report of "weir solve --json", and more.
 * @typedef {object} SolveData
 * @property {string} status
 * @property {number} iterations
 * @property {number | null} relative_residual
 * @property {number | null} initial_residual
 * @property {number} setup_seconds
 * @property {number} solve_seconds
 * @property {number} rows
 * @property {number} nonzeros
 * @property {number} operator_complexity
 * @property {number} peak_bytes
 * @property {string} device
 * @property {string[]} [notes]
 * @property {string} [error]
 * @property {{Rows: number, Nonzeros: number}[] | null} hierarchy
 * @property {number | null} residual
 * @property {(number | null)[] | null} residuals The method's estimate after each iteration.
 * @property {Check[] | null} [checks]
 * @property {{status: string}[]} [columns] One for each right-hand side, if there are several.
 * @property {number | null} target The residual at which the solve stops.
 * @property {Phase[]} phases
 * @property {{at: number[], live: number[], reserved: number[]}} samples
 * @property {object} [config]
 */

/** @param {number | null} n */
const scientific = (n) => (n === null ? 'not a number' : n.toExponential(2));

/** @param {SolveData} data */
function solveVerdict({status, iterations, initial_residual: initial, relative_residual: relative, error, notes = [], columns}) {
  const lines = [...(error ? [error] : []), ...notes.map(capital)], converged = columns?.filter((c) => c.status === 'converged');
  if (columns) lines.push(`${converged?.length} of ${columns.length} right-hand sides converged. The residuals here are the worst one's.`);
  const outcome = initial === null ? '' : ` after ${plural(iterations, 'iteration')}, with a relative residual of ${scientific(relative)}`;
  return verdict(status === 'converged' ? 'good' : 'bad', capital(spoken(status)) + outcome, ...lines);
}

/** @param {SolveData} data */
function convergenceCard({iterations, initial_residual: initial, residual, residuals, checks, target}) {
  /** @type {Check[]} */
  const recomputed = checks?.length ? checks : [{iteration: 0, residual: initial}, {iteration: iterations, residual}];
  const changes = recomputed.filter((r) => r.method).slice(1);
  // A solve that is not monitored has no estimates.
  const history = [initial, ...(residuals ?? [])], last = Math.max(history.length - 1, recomputed[recomputed.length - 1].iteration);
  const logs = history.map((r) => (r ? Math.log10(r) : NaN)), goal = target ? Math.log10(target) : NaN;
  const finite = [...logs, goal, ...recomputed.map((r) => Math.log10(r.residual ?? NaN))].filter(Number.isFinite);
  if (last === 0 || finite.length === 0) return card('Convergence', [], el('p', 'faint', 'There are no residuals to draw.'));
  const floor = Math.floor(finite.reduce((a, b) => Math.min(a, b)) - 0.1);

  const x = new Axis('iteration', wholeTicks, 2), y = new Axis('residual ‖b − Ax‖', decadeTicks);
  x.cover(-0.015 * last, 1.015 * last);
  y.cover(floor, Math.ceil(finite.reduce((a, b) => Math.max(a, b)) + 0.1));
  const plot = new Plot({
    label: 'The residual after each iteration', height: 300, x, y,
    paint(c) {
      if (target) plot.level(c, goal, themed('good'), `target ${scientific(target)}`);
      changes.forEach((r, i) => plot.flag(c, r.iteration, themed('faint'), String(i + 1)));
      const line = new Path2D(), dots = plot.width / x.span > 8;
      c.strokeStyle = c.fillStyle = themed('live');
      for (let i = Math.max(Math.floor(x.lo), 0); i <= Math.min(Math.ceil(x.hi), history.length - 1); i++) {
        const left = plot.left(i), top = plot.top(history[i] === 0 ? floor : logs[i]);
        line.lineTo(left, top);
        if (!dots) continue;
        c.beginPath();
        c.arc(left, top, 3, 0, 2 * Math.PI);
        c.fill();
      }
      c.lineWidth = 1.75;
      c.lineJoin = 'round';
      c.stroke(line);
      c.strokeStyle = themed('note');
      c.lineWidth = 3;
      for (const r of recomputed) {
        if (r.residual === null) continue;
        c.beginPath();
        c.arc(plot.left(r.iteration), plot.top(r.residual === 0 ? floor : Math.log10(r.residual)), 5.5, 0, 2 * Math.PI);
        c.stroke();
      }
    },
    describe(at, _, plot) {
      const near = recomputed.findLast((r) => Math.abs(plot.left(r.iteration) - plot.left(at)) <= 3 + plot.reach);
      const i = near?.iteration ?? clamp(Math.round(at), 0, last) + 0, factor = 10 ** (logs[i] - logs[i - 1]);
      const check = recomputed.find((r) => r.iteration === i); // a later one is of the guess, from which the next method starts again
      const method = recomputed.findLast((r) => r.method && r.iteration < i)?.method;
      return {x0: i, facts: {
        iteration: number(i), ...(check && {residual: scientific(check.residual)}),
        ...(i > 0 && i < history.length && {estimate: scientific(history[i])}),
        ...(Number.isFinite(factor) && {'of the one before': threeDigits(factor)}), ...(method && {method}),
      }};
    },
  });
  const mean = 10 ** ((Math.log10(residual || NaN) - logs[0]) / last);
  const rate = el('span', 'faint', Number.isFinite(mean) ? `× ${threeDigits(mean)} an iteration` : '');
  const legend = el('div', 'legend', swatch('var(--live)', "the method's estimate"), swatch('var(--note)', 'recomputed from x'));
  return card('Convergence', [rate, plot.tools()], plot.element, legend,
    ...changes.map((r, i) => hint(`${i + 1}: changed to ${r.method} after ${plural(r.iteration, 'iteration')}`)));
}

/** @param {SolveData} data */
function hierarchyCard({hierarchy, operator_complexity: complexity}) {
  if (!hierarchy?.length) return card('Hierarchy', [], el('p', 'faint', 'Set-up did not finish.'));
  const most = Math.max(...hierarchy.map((l) => l.Nonzeros)), rows = hierarchy.reduce((sum, l) => sum + l.Rows, 0);
  const complexities = `operator complexity ${number(complexity, 2)}, grid complexity ${number(rows / hierarchy[0].Rows || 1, 2)}`;
  return card('Hierarchy', [el('span', 'faint', complexities)],
    table(['level', 'rows', 'coarsened by', 'per row', 'nonzeros', ''], hierarchy.map((l, i) => [
      number(i), number(l.Rows), i > 0 && l.Rows > 0 ? number(hierarchy[i - 1].Rows / l.Rows, 1) : '',
      number(l.Nonzeros / Math.max(l.Rows, 1), 1), number(l.Nonzeros), bar(l.Nonzeros, most),
    ])));
}

/** @param {SolveData} data */
function phasesCard({phases}) {
  const longest = Math.max(...phases.map((p) => p.to - p.from)), peak = Math.max(...phases.map((p) => p.peak));
  return card('Where the time and memory went', [],
    table(['phase', 'time', '', 'memory kept', '', 'peak so far'], phases.map((p, i) => {
      const kept = p.live - (phases[i - 1]?.live ?? 0);
      return [p.name, seconds(p.to - p.from), bar(p.to - p.from, longest, 'var(--note)'), bytes(kept), bar(kept, peak), bytes(p.peak)];
    })),
    hint('Memory is what the solver asked of its resources. A peak above what is kept is scratch.'));
}

/** @param {SolveData} data */
function timelineCard({phases, samples}) {
  const x = new Axis('time', secondTicks, 1e-3), end = phases[phases.length - 1].to;
  x.cover(0, end);
  const history = {live: {xs: samples.at, ys: samples.live}, reserved: {xs: samples.at, ys: samples.reserved}, end};
  return memoryCard({
    x, height: 250, history: () => history,
    when: (at) => ({time: seconds(at), phase: phases.find((p) => at <= p.to)?.name ?? ''}),
    decorate(c, plot) {
      c.fillStyle = themed('faint');
      c.textAlign = 'center';
      for (const p of phases) {
        const left = Math.max(plot.left(p.from), 0), right = Math.min(plot.left(p.to), plot.width);
        if (c.measureText(p.name).width + 6 < right - left) c.fillText(p.name, (left + right) / 2, 7);
        if (p.to < end) for (let top = 0; top < plot.height; top += 4) c.fillRect(Math.round(plot.left(p.to)), top, 1, 1);
      }
    },
  }).element;
}

start((/** @type {SolveData} */ data, main) => {
  main.append(
    solveVerdict(data),
    figures({
      rows: number(data.rows), nonzeros: number(data.nonzeros), 'upload and set-up': seconds(data.setup_seconds),
      solve: seconds(data.solve_seconds), 'peak reserved': bytes(data.peak_bytes), device: data.device,
    }),
    el('div', 'pair', convergenceCard(data), hierarchyCard(data)),
    el('div', 'pair', timelineCard(data), phasesCard(data)));
  if (data.config) {
    main.append(el('section', '', el('details', '', el('summary', '', 'The config in effect'), el('pre', '', JSON.stringify(data.config, null, 2)))));
  }
});
