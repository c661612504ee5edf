// What the readers ask, each with its answers as buttons.
import { baseName, button, h, link, several } from "./dom.js";
import { field, isTable, labelOf, sectionOf } from "./forms.js";
import { change, edit, go, isChecked, recheck, set, state } from "./state.js";

export const DATA_SECTIONS = ["records", "layers"];

// The setting that a problem is about, as a field of its own.
function setting({ section, key }) {
  const [name, ...rest] = section;
  const [schema, given] = [sectionOf(state.schema.sections[name] ?? {})?.properties[key], state.study.settings[name]];
  if (!schema || rest.length || !isTable(given) || key === "response" || (name === "records" && ["x", "y", "species", "time"].includes(key))) return null;
  return field(key, schema, given[key], (own) => change({ [name]: { [key]: own } }), ["problem", name, key]);
}

function removals({ section, text }) {
  const files = section[0] === "layers" ? several(state.study.settings.layers?.files) : [];
  return files.filter((file) => text.includes(baseName(file))).map((file) => button(`Remove ${baseName(file)}`, () => removeLayerFile(file)));
}

export const removeLayerFile = (file) =>
  change(({ layers }) => {
    const files = several(layers.files).filter((own) => own !== file);
    // Settings that name one of its layers would otherwise be left behind, as mistakes.
    const gone = (state.check?.layers?.rows ?? []).filter((row) => !row.scenario && row.file === baseName(file)).map((row) => row.layer);
    const without = (names) => (names ? several(names).filter((name) => !gone.includes(name)) : null);
    return { layers: files.length ? { files, categorical: without(layers.categorical), use: without(layers.use) } : null };
  });

async function reveal([...section], outer = "further") {
  // Sources are named by their labels, and their forms by their positions.
  const at = several(state.study.settings.records).findIndex((own) => labelOf(own) === section[1]);
  if (section[0] === "records" && at >= 0) section[1] = at;
  const ids = section.map((_, i) => section.slice(0, i + 1).join("/"));
  if (section[0] !== "models") ids.unshift(outer);
  for (const id of ids) state.folds.add(id);
  if (state.step === "questions") set({});
  else await go("questions");
  const folds = ids.map((id) => document.getElementById(`fold/${id}`)).filter(Boolean);
  folds.at(-1)?.firstChild.focus();
  folds.at(-1)?.scrollIntoView();
}

export function problems(isWanted = () => true) {
  const shown = (state.check?.problems ?? []).filter(isWanted);
  const again = () => (set({ check: { ...state.check, version: null } }), recheck());
  return h("div.problems", { "aria-live": "polite", "aria-busy": !isChecked() }, ...shown.map((own) =>
    h("div.problem", { key: own.text },
      h("p", {}, own.text),
      h("div.row", {},
        own.choices.map((choice) => button(choice, () => edit("answer", { problem: own.text, choice }))),
        removals(own),
        own.section.length > 0 && !own.choices.length && link("Show its settings", () => reveal(own.section)),
        !own.section.length && link("Show the study file", () => reveal([], "text")),
        !own.choices.length && link("Check again", again)),
      setting(own))));
}
