/** Opens a durable store from a description that can be passed to another process. */
export async function open({ use, path, url, schema }) {
  if (use === "file") return (await import("#plugins/stores/file.js")).openFileStore(path);
  if (use === "sqlite") return (await import("#plugins/stores/sqlite.js")).openSqlite(path);
  return (await import("#plugins/stores/postgres.js")).openPostgres({ url, schema, connections: 2 });
}
