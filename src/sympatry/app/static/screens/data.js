// How the files were read: the map, what was left out, each column's role, and the layers.
import { button, capital, checkbox, count, counted, h, hint, labelled, link, select, several, table } from "../dom.js";
import { isTable, labelOf } from "../forms.js";
import { liveMap } from "../map.js";
import { DATA_SECTIONS, problems } from "../problems.js";
import { change, show, state } from "../state.js";

const ROLES = { species: "Species name", x: "Longitude or x", y: "Latitude or y", time: "Date", response: "Presence or count", site: "Site, for repeat visits" };
const ROLE_WORDS = { ...ROLES, date: "Date", kept: "Used by a model or filter", "": "Not used" };
const BY_HAND = "left out by hand";

// Of several sources of records, this screen shows one at a time.
const source = () => state.view.source ?? 0;
const recordsOf = ({ records }) => (isTable(several(records)[source()]) ? several(records)[source()] : {});
const changeRecords = (keys) =>
  change((settings) => {
    const changes = typeof keys === "function" ? keys(recordsOf(settings)) : keys;
    return { records: Array.isArray(settings.records) ? { [source()]: changes } : changes };
  });

function toggled(list, items, isOn) {
  const others = several(list).filter((own) => !items.includes(own));
  const result = isOn ? [...others, ...items] : others;
  return result.length ? result : null;
}

function pickedRecords() {
  const { picked } = state.view;
  if (!picked) return hint("Click a record on the map to see it, or to leave it out.");
  const rows = picked.rows.map((own) => own.row);
  const isOut = picked.rows.every((own) => own.reason === BY_HAND);
  const these = rows.length === 1 ? "this record" : `these ${rows.length}`;
  const act = () => (show({ picked: null }), changeRecords(({ leave_out }) => ({ leave_out: toggled(leave_out, rows, !isOut) })));
  return h("div.picked", { role: "status" },
    picked.rows.slice(0, 3).map(({ row, species, x, y, reason }) =>
      h("p", {}, h("b", {}, `Row ${count(row)}`), ` ${species}`, h("small", {}, `${+x.toPrecision(7)}, ${+y.toPrecision(7)}${reason && ` · ${reason}`}`))),
    picked.count > 3 && hint(`and ${count(picked.count - 3)} more here`),
    picked.count > rows.length ? hint("Zoom in to tell them apart.") : button(isOut ? `Put back ${these}` : `Leave out ${these}`, act));
}

function summary({ used, total, kind, species, left_out, crs, crs_reason, placed }) {
  const putBack = link("Put back", () => changeRecords({ leave_out: null }));
  return [
    h("p.figure", {}, h("b", {}, count(used)), ` of ${counted(total, "record")} used`),
    hint(`${capital(kind)}, of ${species.length === 1 ? species[0][0] : `${count(species.length)} species`}.`, placed && ` Coordinates are in ${crs}, since ${crs_reason}.`),
    left_out.length > 0 && h("div", {}, h("h3", {}, "Left out"),
      h("ul.reasons", {}, ...left_out.map(([reason, number]) => h("li", {}, h("b", {}, count(number)), h("span", {}, reason, " ", reason === BY_HAND && putBack))))),
  ];
}

// No file says so, and read as amounts they would mislead every model.
function classesQuestion(layers) {
  const given = state.study.settings.layers;
  const name = given && layers?.coded.find((own) => !several(given.continuous).includes(own));
  const answer = (key) => () => change((now) => ({ layers: { [key]: toggled(now.layers[key], [name], true) } }));
  return name && h("div.notice", {},
    h("p", {}, "The layer ", h("b", {}, name), " holds only a few whole numbers. Are they codes for classes, or amounts?"),
    h("div.row", {}, button("Classes", answer("categorical")), button("Amounts", answer("continuous"))));
}

function mapSection({ records, layers, stamp }) {
  const { layer, species, isDrawing, picked } = state.view;
  const area = state.study.settings.layers?.within;
  const hasMap = layers || (records?.placed && records.used > 0);
  const enclose = (within) => (show({ isDrawing: false }), within && change({ layers: { within } }));
  const names = records?.species.map(([name]) => name) ?? [];
  const startDrawing = () => (show({ isDrawing: true, picked: null }), document.querySelector(".stage").focus({ preventScroll: true }));
  return h("div", { className: hasMap ? "beside" : "" },
    hasMap && h("div", {},
      h("div.row.tools", {},
        layers && labelled("Layer", select(layers.names, layers.names.includes(layer) ? layer : layers.names[0], (layer) => show({ layer }))),
        names.length > 1 && labelled("Species", select([["", "All"], ...names], species, (species) => show({ species, picked: null }))),
        h("span.gap"),
        area ? button("Remove the study area", () => change({ layers: { within: null } }))
          : state.study.settings.layers && layers && button("Draw the study area", startDrawing, { disabled: Boolean(isDrawing) })),
      liveMap({ source: source(), layer, species: species || null, stamp, isDrawing, picked, enclose, extent: `${layers?.crs} ${layers?.grid}`, pick: (picked) => show({ picked }) })),
    h("aside", {}, records ? summary(records) : hint("The records will show here once they can be read."), classesQuestion(layers), hasMap && records && pickedRecords()));
}

function columnsSection({ columns, layers }) {
  const given = recordsOf(state.study.settings);
  const names = columns.map((own) => own.name);
  const choice = ([key, label]) => {
    const found = columns.find((own) => own.role === key || (key === "time" && own.role === "date"));
    const typed = several(given[key]).join(", ");
    const usual = found && !typed ? `${found.name} (found)` : key === "response" || key === "site" ? "None" : "Find by heading";
    const more = (name) => (key === "response" ? { presence_only: name ? null : true } : {});
    return labelled(label, select([["", usual], ...new Set([...names, typed].filter(Boolean))], typed, (name) => changeRecords({ [key]: name || null, ...more(name) })));
  };
  const tick = (key, name, label) =>
    checkbox(several(given[key]).includes(name), (isOn) => changeRecords((now) => ({ [key]: toggled(now[key], [name], isOn) })), { "aria-label": `${name} ${label}` });
  const isOwn = !layers && !state.study.settings.layers;
  const free = columns.filter((own) => !own.role || own.role === "predictor").map((own) => own.name);
  return h("section", {}, h("h2", {}, "Columns"),
    h("div.roles", {}, ...Object.entries(ROLES).map(choice),
      labelled("Coordinate system", h("input", { type: "text", value: given.crs ?? "", placeholder: "such as EPSG:27700", onchange: ({ target }) => changeRecords({ crs: target.value.trim() || null }) }))),
    isOwn && hint("There are no layers, so tick the columns that describe the environment, or ", link("use all that have no role", () => changeRecords({ predictors: free })), "."),
    table(["Column", "Read as", "First values", ...(isOwn ? ["Predictor", "Classes"] : [])],
      columns.map(({ name, role, first }) => [
        name,
        h("span", { className: role ? "" : "muted" }, role === null ? "–" : ROLE_WORDS[role] ?? capital(role)),
        h("span.muted", {}, first.map((cell) => (cell.length > 28 ? `${cell.slice(0, 27)}…` : cell)).join(" · ")),
        ...(isOwn ? [tick("predictors", name, "is a predictor"), tick("categorical", name, "holds classes")] : []),
      ]), { "aria-label": "Columns" }));
}

function layersSection({ names, categorical, grid, crs, rows }) {
  const isOwn = Boolean(state.study.settings.layers);
  const hasUnused = several(state.study.settings.layers?.use).length > 0;
  const setClasses = (name) => (isOn) =>
    change(({ layers }) => {
      const wasListed = several(layers.categorical).includes(name);
      return { layers: { categorical: toggled(layers.categorical, [name], isOn), continuous: toggled(layers.continuous, [name], !isOn && !wasListed) } };
    });
  const setUse = (name) => () => change({ layers: { use: names.filter((own) => own !== name) } });
  return h("section", {}, h("h2", {}, "Layers"),
    hint(`${grid}, in ${crs}. Tick those whose numbers stand for classes, such as kinds of land cover. `, hasUnused && link("Use all layers again", () => change({ layers: { use: null } }))),
    table(["Layer", "File", "Values", "Classes", ""], rows.filter((row) => !row.scenario).map((row) => [
      [row.layer, row.title && h("small", {}, row.title)],
      [row.file, row.layer_set && h("small", {}, row.layer_set)],
      [row.classes ? counted(row.classes.split("; ").length, "code") : `${row.span} ${row.units}`, h("small", {}, [row.dates, row.no_data && `no data at ${row.no_data}`].filter(Boolean).join("; "))],
      isOwn && !row.layer_set && checkbox(categorical.includes(row.layer), setClasses(row.layer), { "aria-label": `${row.layer} holds classes` }),
      isOwn && !row.layer_set && names.length > 1 && names.includes(row.layer) && link("Leave out", setUse(row.layer), { "aria-label": `Leave out ${row.layer}` }),
    ]), { "aria-label": "Layers" }));
}

export function data() {
  const check = state.check && { columns: [], ...state.check, ...state.check.sources[source()] };
  const labels = several(state.study.settings.records).map(labelOf);
  const hasFiles = state.study.settings.records || state.study.settings.layers;
  return [
    h("div.row.top", {}, h("h1.gap", { tabindex: -1 }, "How your data were read"),
      labels.length > 1 && h("fieldset", { "aria-label": "Source" }, labels.map((label, i) => button(label, () => show({ source: i, picked: null, species: null }), { "aria-pressed": i === source() })))),
    problems((own) => !own.section.length || DATA_SECTIONS.includes(own.section[0])),
    !check ? h("p.waiting", {}, "Reading your files…")
      : !hasFiles ? hint("This study has no records or layers to show.")
      : [mapSection(check), check.columns.length > 0 && columnsSection(check), check.layers && layersSection(check.layers)],
  ];
}
