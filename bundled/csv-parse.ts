export { CsvError, type Options, parse } from "csv-parse/sync";
