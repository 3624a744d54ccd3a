export const FORMAT = 1;

/** An index entry has a size limit, so only the start of a path is indexed; a hash identifies a space or record. */
const PREFIX = 256;

const hash = (text: string): string => `sha256(convert_to(${text}, 'UTF8'))`;

/** The condition for a space and all below it, given the bounds of their paths. */
const within = (from: string, before: string): string =>
  `left(path, ${PREFIX}) BETWEEN left(${from}, ${PREFIX}) AND left(${before}, ${PREFIX})
   AND path >= ${from} AND path < ${before}`;

/** Runs DDL in turn with other processes: IF NOT EXISTS alone fails when two of them race. */
const inTurn = (body: string): string =>
  `DO $turn$ BEGIN PERFORM pg_advisory_xact_lock(hashtext('conclave')); ${body} END $turn$`;

/**
 * Every operation is one statement, so it costs one round trip and a client that dies holds no lock.
 * `name` is a plain identifier; the config schema sees to that.
 */
export function statements(name: string) {
  const schema = `"${name}"`;
  const select = `SELECT key, value, revision FROM ${schema}.records`;
  return {
    create: inTurn(`
      IF EXISTS (SELECT FROM pg_tables WHERE schemaname = '${name}' AND tablename = 'store') THEN RETURN; END IF;
      IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = '${name}') THEN CREATE SCHEMA ${schema}; END IF;
      CREATE TABLE ${schema}.store AS SELECT ${FORMAT} AS format, 0::bigint AS revision;
      CREATE TABLE ${schema}.records (
        id bytea PRIMARY KEY, space bytea NOT NULL, revision bigint NOT NULL,
        path text COLLATE "C" NOT NULL, key text NOT NULL, value text NOT NULL, terms text[], vector real[]);
      CREATE INDEX ON ${schema}.records (space, revision);
      CREATE INDEX ON ${schema}.records (left(path, ${PREFIX}));
      CREATE INDEX ON ${schema}.records USING gin (terms) WHERE terms IS NOT NULL;
      -- A plan cached while the table was empty would go on scanning all of it.
      CREATE FUNCTION ${schema}.apply(writes json) RETURNS SETOF bigint LANGUAGE plpgsql SET enable_seqscan = off AS $$
      DECLARE w record; latest bigint; target bytea;
      BEGIN
        -- Commits take turns on this row, so revisions become visible in order.
        SELECT revision INTO latest FROM ${schema}.store FOR UPDATE;
        FOR w IN SELECT * FROM json_to_recordset(writes) AS given (
          op text, path text, before text, key text, value text, terms text[], vector real[], expected bigint)
        LOOP
          target := ${hash("w.path || w.key")};
          IF w.expected IS NOT NULL
            AND w.expected <> coalesce((SELECT revision FROM ${schema}.records WHERE id = target), 0) THEN
            RETURN NEXT NULL;
          ELSIF w.op = 'clear' THEN
            DELETE FROM ${schema}.records WHERE ${within("w.path", "w.before")};
            RETURN NEXT NULL;
          ELSIF w.op = 'delete' THEN
            DELETE FROM ${schema}.records WHERE id = target;
            RETURN NEXT NULL;
          ELSE
            latest := latest + 1;
            INSERT INTO ${schema}.records
              VALUES (target, ${hash("w.path")}, latest, w.path, w.key, w.value, w.terms, w.vector)
              ON CONFLICT (id) DO UPDATE SET revision = latest, value = w.value, terms = w.terms, vector = w.vector;
            RETURN NEXT latest;
          END IF;
        END LOOP;
        UPDATE ${schema}.store SET revision = latest;
      END $$;`),
    format: `SELECT format FROM ${schema}.store`,
    apply: `SELECT ${schema}.apply($1)`,
    get: `${select} WHERE id = ${hash("$1")}`,
    oldest: `${select} WHERE space = ${hash("$1")} AND revision > $2 ORDER BY revision LIMIT $3`,
    newest: `${select} WHERE space = ${hash("$1")} AND revision < $2 ORDER BY revision DESC LIMIT $3`,
    withTerms: `SELECT key, value, revision, path, array_to_string(terms, ' ') FROM ${schema}.records
      WHERE ${within("$1", "$2")} AND terms && $3`,
    installVector: inTurn("CREATE EXTENSION IF NOT EXISTS vector;"),
    vectorSchema: "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'vector'",
    /** `pgvector` is the extension's schema, which need not be on the search path. */
    nearest: (pgvector: string) => `SELECT key, value, revision, path,
        1 - ${pgvector}.cosine_distance(vector::${pgvector}.vector, $3::real[]::${pgvector}.vector) AS score
      FROM ${schema}.records WHERE ${within("$1", "$2")} AND cardinality(vector) = cardinality($3::real[])
      ORDER BY score DESC, revision DESC LIMIT $4`,
  };
}
