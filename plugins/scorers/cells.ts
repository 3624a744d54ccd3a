import { type Json, parseJson } from "../../protocol/json.js";

/** A value as a CSV cell would hold it. */
export function cellText(value: Json): string {
  return typeof value === "string" ? value.trim() : value === null ? "" : JSON.stringify(value);
}

/** A CSV cell can hold a list or an object only as JSON text. */
export function cellValue(cell: Json): Json {
  try {
    return typeof cell === "string" ? parseJson(cell) : cell;
  } catch {
    return cell;
  }
}

/** The items of a cell that holds a list. Any other cell is one item, and a blank one has none. */
export function cellItems(cell: Json): Json[] {
  const value = cellValue(cell);
  return Array.isArray(value) ? value : cellText(cell) === "" ? [] : [cell];
}
