import { baseName, button, count, h, hint, link, several } from "../dom.js";
import { kindOf, modelsOf } from "../forms.js";
import { problems } from "../problems.js";
import { about, attempt, go, isChecked, isRunning, show, start, state } from "../state.js";

const PHASES = { Reading: "Reading the data", Fitting: "Fitting and testing", Mapping: "Making maps", Joining: "Joining maps", Stacking: "Combining maps", Reporting: "Writing the report" };
const STOPPED = {
  cancelled: "You cancelled the run. Its finished work is kept, and the next run goes on from there.",
  interrupted: "The app was closed during a run. Its finished work is kept, and the next run goes on from there.",
};

export async function run() {
  await start("run");
  if (isRunning("run")) go("run");
}

export function progress({ phases, notices, started }) {
  const seconds = Math.max(Math.round(Date.now() / 1000 - started), 0);
  const cancel = () => (show({ cancelled: started }), attempt(() => about("cancel")));
  const isStopping = state.view.cancelled === started;
  const bar = ([name, [done, total]]) =>
    h("label.phase", {}, h("span", {}, PHASES[name] ?? name),
      h("progress", { key: total === 1 && !done, max: total, ...((total > 1 || done) && { value: done }) }),
      h("small", {}, done === total ? "done" : total > 1 && `${count(done)} of ${count(total)}`));
  const shown = Object.entries(phases);
  return h("div.progress", {},
    (shown.length ? shown : [["Starting", [0, 1]]]).map(bar),
    notices.map((text) => hint(text)),
    h("div.row", {}, button(isStopping ? "Stopping…" : "Cancel", cancel, { disabled: isStopping }), h("span.muted", {}, `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")} so far`)));
}

function estimate({ time, memory, disk }) {
  const figure = (value, text) => h("div", {}, h("p.figure", {}, h("b", {}, value)), hint(text));
  return h("div.estimate", {}, figure(time, "estimated time"), figure(memory, "memory for each core"), figure(disk, "disk, at most"));
}

function plan() {
  const { sources, layers, suggestions } = state.check;
  const records = sources[0]?.records;
  const { settings } = state.study;
  const titleOf = (model) => suggestions.find((own) => own.kind === kindOf(model))?.title ?? kindOf(model);
  const facts = {
    Records: records && `${sources.map((own) => count(own.records.used)).join(" and ")}, of ${count(several(settings.records.only).length || records.species.length)} species`,
    Layers: layers && `${count(layers.names.length)}, on ${layers.grid}`,
    Methods: [...Object.values(modelsOf(settings)).map(titleOf), ...(settings.predictor_species ? ["Predictor species"] : [])].join(", "),
    Scenarios: Object.keys(settings.scenarios ?? {}).join(", "),
    Regions: settings.regions && baseName(settings.regions.file),
  };
  return h("dl", {}, Object.entries(facts).map(([name, text]) => text && [h("dt", {}, name), h("dd", {}, text)]));
}

export function running() {
  const task = state.status.task?.kind === "run" && state.status.task;
  if (isRunning("run")) {
    const expected = state.check?.estimate;
    return [
      h("h1", { tabindex: -1 }, "Running"),
      hint(expected && `The estimate is about ${expected.time}. `, "You can close this tab, and the run goes on. If you close the app, its finished work is kept."),
      progress(state.status.task),
    ];
  }
  const blocked = isChecked() && state.check.problems.length > 0;
  return [
    h("h1", { tabindex: -1 }, blocked ? "Before it can run" : "Ready to run"),
    problems(),
    STOPPED[task?.status] && h("p.notice", { role: "status" }, STOPPED[task.status]),
    task?.status === "failed" && h("div.problem", { role: "alert" }, h("p", {}, `The last run failed. ${task.message}`)),
    isChecked() && !blocked && [plan(), state.check.estimate && estimate(state.check.estimate)],
    !blocked && hint("Only what has changed since the last run is computed. ", state.status.runs.length > 0 && link("See the last results", () => go("results"))),
  ];
}
