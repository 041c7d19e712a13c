// Patches of the configuration, which say only what changes. Pure.

const isTable = (value) => typeof value === "object" && value !== null && !Array.isArray(value);
/** These have several forms, so the appliance replaces them whole. */
const WHOLE = new Set(["password", "trigger", "scale"]);
/** The tables of this list have no names to be found by, so it is unset and written anew. */
const UNNAMED = "check";

export const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);

/** What makes the table `before` into `after`. A key that is undefined returns to its default. */
export function differences(before, after) {
  const keys = [...new Set([...Object.keys(before), ...Object.keys(after)])];
  const isRewritten = (key) => key === UNNAMED && Array.isArray(after[key]) && !isSame(before[key], after[key]);
  const unset = keys.filter((key) => before[key] !== undefined && (after[key] === undefined || isRewritten(key)));
  const changes = keys.flatMap((key) => {
    if (after[key] === undefined || isSame(before[key], after[key])) return [];
    if (!isTable(before[key]) || !isTable(after[key]) || WHOLE.has(key)) return [[key, after[key]]];
    const inner = differences(before[key], after[key]);
    return Object.keys(inner).length ? [[key, inner]] : [];
  });
  return Object.fromEntries(unset.length ? [...changes, ["unset", unset]] : changes);
}

/** The same for a camera or a rule, which is found by its name. Without `before`, it is added. */
export function itemDifferences(before, after) {
  if (!before) return { ...differences({}, after), add: true };
  const { name: rename, ...changes } = differences(before, after);
  return { name: before.name, ...(rename !== undefined && { rename }), ...changes };
}

/** Whether someone else has changed a setting that is about to be written. */
export const conflicts = (before, present, after) =>
  !present ||
  Object.keys({ ...before, ...after }).some(
    (key) => !isSame(before[key], after[key]) && !isSame(before[key], present[key]),
  );

// JSON's text and numbers are also TOML's.
const pair = ([key, value]) => `${JSON.stringify(key)} = ${inline(value)}`;

function inline(value) {
  if (Array.isArray(value)) return `[${value.map(inline).join(", ")}]`;
  if (!isTable(value)) return JSON.stringify(value);
  const given = Object.entries(value).filter(([, own]) => own !== undefined);
  return `{ ${given.map(pair).join(", ")} }`;
}

export const toToml = (patch) => Object.entries(patch).map(pair).join("\n");
