// Forms made from the study's schema, so that a new setting or kind of model needs no new page.
// `save` takes a change: null removes the value, and an object changes only the keys that it names.
import { baseName, capital, h, hint, link, select, several } from "./dom.js";
import { browse, chooseFromComputer, named } from "./files.js";
import { ask, attempt, fold, onlyModel, state } from "./state.js";

const FILE_KEYS = /^(files?|within|bias|abundance|environment|traits|observed|groups|globi|region|boundary|outlines|barriers)$/;
const WORDS = { crs: "coordinate system", vif: "VIF", km: "(km)", sd: "SD", m: "(m)", inla: "INLA" };

export const isTable = (value) => typeof value === "object" && value !== null && !Array.isArray(value);
export const heading = (key) => capital(key.split("_").map((word) => WORDS[word] ?? word).join(" "));
export const forms = (schema) => (schema.anyOf ?? [schema]).flatMap((own) => (own.anyOf ? forms(own) : own)).filter((own) => own.type !== "null");
export const sectionOf = (schema) => forms(schema).find((own) => own.properties) ?? forms(schema).find((own) => own.items?.properties)?.items;
// A source of records is by default called after its file.
export const labelOf = (source) => source.label || baseName(source.file ?? "").replace(/\.[^.]*$/, "");
export const kindOf = (model) => String(model?.kind ?? "maxent").toLowerCase();
// A study of records that names no model has one of the default kind.
export const modelsOf = ({ models, records }) => (isTable(models) && Object.keys(models).length ? models : records ? onlyModel(state.study.default_kind) : {});

const inline = (value) =>
  Array.isArray(value) ? `[${value.map(inline).join(", ")}]`
  : isTable(value) ? `{ ${Object.entries(value).map(([key, own]) => `${/^[\w-]+$/.test(key) ? key : JSON.stringify(key)} = ${inline(own)}`).join(", ")} }`
  : JSON.stringify(value);
const isWord = (value) => typeof value === "number" || (typeof value === "string" && !value.includes(","));
const worded = (value) =>
  value === undefined || value === null ? ""
  : typeof value === "string" ? value
  : typeof value === "boolean" ? (value ? "yes" : "no")
  : Array.isArray(value) && value.every(isWord) ? value.join(", ") : inline(value);

const replacing = (old, now) =>
  isTable(old) && isTable(now)
    ? Object.fromEntries(Object.keys({ ...old, ...now }).map((key) => [key, key in now ? replacing(old[key], now[key]) : null]))
    : now;

async function typed(text, options) {
  if (!text) return null;
  if (options.every((own) => own.type === "string")) return text;
  const list = options.find((own) => own.type === "array");
  if (list && !/^[[{]/.test(text) && (text.includes(",") || options.length === 1)) {
    return Promise.all(text.split(",").map((part) => part.trim()).filter(Boolean).map((part) => typed(part, forms(list.items ?? {}))));
  }
  return ask("value", { text });
}

function control(key, schema, value, save, id) {
  const options = forms(schema);
  const choices = options.map((own) => own.enum ?? ("const" in own ? [own.const] : own.type === "boolean" ? [true, false] : null));
  const usual = isTable(schema.default) ? "" : worded(schema.default);
  if (choices.every(Boolean)) {
    const listed = [...new Set([...choices.flat(), ...several(value)])].map((own) => [JSON.stringify(own), worded(own)]);
    return select([["", usual ? `Default (${usual})` : "Default"], ...listed], JSON.stringify(value), (own) => save(own ? JSON.parse(own) : null), { id });
  }
  const onchange = ({ target }) => attempt(async () => save(replacing(value, await typed(target.value.trim(), options))));
  const take = named((names) => save(options.some((own) => own.type === "array") && key !== "within" ? names : names[0]));
  return h("div.row", {},
    h("input", { id, type: "text", value: worded(value), placeholder: usual, spellcheck: "false", onchange }),
    FILE_KEYS.test(key) && [link("Choose…", () => chooseFromComputer(take)), link("Find…", () => browse(take))]);
}

// A section may be written as the value of its main key alone.
export function spelledOut(value, main, save) {
  if (value === undefined || isTable(value)) return [value ?? {}, save];
  return [{ [main]: value }, (changes) => save(changes && { [main]: value, ...changes })];
}

export function sectionForm(schema, given, saveGiven, path, without = []) {
  const [value, save] = spelledOut(given, Object.keys(schema.properties)[0], saveGiven);
  const keys = Object.keys({ ...schema.properties, ...value }).filter((key) => !without.includes(key));
  return h("div.form", {}, ...keys.map((key) => field(key, schema.properties[key] ?? {}, value[key], (own) => save({ [key]: own }), [...path, key])));
}

export function modelForm(given, saveGiven, path, usual = "maxent") {
  const [value, save] = spelledOut(given, "kind", saveGiven);
  const kind = String(value.kind ?? usual).toLowerCase();
  const id = [...path, "kind"].join("/");
  const become = (other) => save(replacing(value, { kind: other }));
  return [
    h("div.field", {}, h("label", { for: id }, "Kind"), select([...new Set([...Object.keys(state.schema.kinds), kind])], kind, become, { id })),
    sectionForm(state.schema.kinds[kind] ?? { properties: {} }, value, (changes) => save({ kind, ...changes }), path, ["kind"]),
  ];
}

export function adder(label, add, action = "Add") {
  const onsubmit = (event) => {
    event.preventDefault();
    add(event.target.elements[0].value.trim());
    event.target.reset();
  };
  return h("form.row", { onsubmit }, h("input", { type: "text", required: true, pattern: ".*\\S.*", placeholder: label, "aria-label": label }), h("button", {}, action));
}

export function field(key, schema, value, save, path, label = heading(key)) {
  const [id, options] = [path.join("/"), forms(schema)];
  const description = capital((schema.description || options[0]?.description || "").replaceAll("`", ""));
  const folded = (content) =>
    fold(id, [label, value !== undefined && h("small", {}, " · set")], () =>
      h("div.nested", {}, description && hint(description), content(), value !== undefined && link(`Remove ${label}`, () => save(null))));
  const section = options.find((own) => own.properties);
  const [entries, list] = ["additionalProperties", "items"].map((part) => options.map((own) => own[part]).find((own) => own?.properties || own?.format === "model"));
  if (options[0]?.format === "model") return folded(() => modelForm(value, save, path, schema.default ?? undefined));
  if ((section || list?.properties) && Array.isArray(value) && value.length && value.every(isTable)) {
    return folded(() => [
      value.map((own, i) => field(key, section ?? list, own, (changes) => save({ [i]: changes }), [...path, i], labelOf(own) || `${label} ${i + 1}`)),
    ]);
  }
  if (section) return folded(() => sectionForm(section, value, save, path));
  if (entries && (value === undefined || isTable(value))) {
    return folded(() => [
      Object.entries(value ?? {}).map(([name, own]) => field(name, entries, own, (changes) => save({ [name]: changes }), [...path, name], name)),
      adder("Name of a new one", (name) => save({ [name]: {} })),
    ]);
  }
  return h("div.field", { key: id }, h("label", { for: id }, label), control(key, schema, value, save, id), description && hint(description));
}
