export const FORMAT = 1;

/** An index entry has a size limit, so only the start of a path is indexed; a hash identifies a space or record. */
const PREFIX = 256;

/** Spaces share this many locks, since the server's table of locks is small. */
const SPACE_LOCKS = 1024;

/** The most records that one commit deletes for one clear. */
export const CLEAR_PIECE = 1000;

/** Each statement of ours must see what was committed while it waited for a lock. */
export const READ_COMMITTED = "ISOLATION LEVEL READ COMMITTED";

const hash = (text: string): string => `sha256(convert_to(${text}, 'UTF8'))`;

/** The condition for a space and all below it, given the bounds of their paths. */
const within = (from: string, before: string): string =>
  `left(path, ${PREFIX}) BETWEEN left(${from}, ${PREFIX}) AND left(${before}, ${PREFIX})
   AND path >= ${from} AND path < ${before}`;

const SEARCHABLE = "(terms IS NOT NULL OR vector IS NOT NULL)";

/** The first key of a schema's advisory locks. */
const locksOf = (name: string): string => `hashtext('conclave ${name}')`;

/** Runs DDL in turn with other processes: IF NOT EXISTS alone fails when two of them race. */
const inTurn = (body: string): string =>
  `SET TRANSACTION ${READ_COMMITTED};
   DO $turn$ BEGIN PERFORM pg_advisory_xact_lock(hashtext('conclave')); ${body} END $turn$`;

/**
 * Commits run side by side, and take their revisions from a sequence. Each holds a shared lock on the spaces that it
 * writes, which `page` waits for, so a reader never sees a revision before an earlier one of its space.
 */
function functions(name: string): string {
  const [records, revisions] = [`"${name}".records`, `'"${name}".revisions'`];
  const lockOf = (path: string) => `hashtext(${path}) & ${SPACE_LOCKS - 1}`;
  const locks = locksOf(name);
  // A plan cached while the table was empty would go on scanning all of it.
  const settings = "LANGUAGE plpgsql SET enable_seqscan = off SET jit = off";
  /** Stores the write `w`, and sets `outcome` to its revision if its condition holds. */
  const put = (id: string, fresh: string) => `
    IF w.expected <> 0 THEN
      UPDATE ${records} SET revision = ${fresh}, value = w.value, terms = w.terms, vector = w.vector
        WHERE id = ${id} AND revision = w.expected RETURNING revision INTO outcome;
    ELSE
      INSERT INTO ${records} AS stored VALUES (${id}, ${hash("w.path")}, ${fresh}, w.path, w.key, w.value, w.terms, w.vector)
        ON CONFLICT (id) DO UPDATE SET value = w.value, terms = w.terms, vector = w.vector,
          -- A commit that began later may have written this record first.
          revision = CASE WHEN stored.revision < excluded.revision THEN excluded.revision ELSE nextval(${revisions}) END
        WHERE w.expected IS NULL RETURNING revision INTO outcome;
    END IF;`;
  return `
    CREATE OR REPLACE FUNCTION "${name}".apply(writes json) RETURNS SETOF bigint ${settings} AS $$
    DECLARE
      given "${name}".write[] := ARRAY(SELECT each FROM json_populate_recordset(NULL::"${name}".write, writes) each);
      clears boolean := EXISTS (SELECT FROM unnest(given) WHERE op = 'clear');
      fresh bigint[]; outcomes bigint[]; outcome bigint; w record;
    BEGIN
      -- Locks are taken in one order, so commits cannot deadlock. A clear meets rows in any order, so it runs alone.
      IF clears THEN PERFORM pg_advisory_xact_lock(${locks}, -1);
      ELSE PERFORM pg_advisory_xact_lock_shared(${locks}, -1); END IF;
      PERFORM pg_advisory_xact_lock_shared(${locks}, id)
        FROM (SELECT DISTINCT ${lockOf("path")} AS id FROM unnest(given) ORDER BY id) spaces;
      fresh := ARRAY(SELECT nextval(${revisions}) FROM generate_series(1, cardinality(given)));
      -- Runs that go step by step together add only new records, which one statement stores in the loop's order.
      IF NOT EXISTS (SELECT FROM unnest(given) WHERE op <> 'put' OR expected IS DISTINCT FROM 0) THEN
        RETURN QUERY WITH added AS (
          INSERT INTO ${records} SELECT ${hash("path || key")}, ${hash("path")}, fresh[ordinality], path, key, value, terms, vector
            FROM unnest(given) WITH ORDINALITY ORDER BY path || key COLLATE "C", ordinality
            ON CONFLICT (id) DO NOTHING RETURNING revision
        ) SELECT CASE WHEN each IN (SELECT revision FROM added) THEN each END FROM unnest(fresh) each;
        RETURN;
      END IF;
      outcomes := array_fill(NULL::bigint, ARRAY[cardinality(given)]);
      FOR w IN SELECT *, ${hash("path || key")} AS id FROM unnest(given) WITH ORDINALITY
        ORDER BY CASE WHEN NOT clears THEN path || key END COLLATE "C", ordinality
      LOOP
        outcome := NULL;
        IF w.op = 'clear' THEN
          w.through := coalesce(w.through, fresh[w.ordinality]);
          WITH deleted AS (DELETE FROM ${records} WHERE id = ANY (ARRAY(
            SELECT id FROM ${records} WHERE ${within("w.path", "w.before")} AND revision <= w.through LIMIT w.piece
          )) RETURNING 1) SELECT CASE WHEN count(*) = w.piece THEN w.through END INTO outcome FROM deleted;
        ELSIF w.op = 'delete' THEN
          DELETE FROM ${records} WHERE id = w.id AND revision = coalesce(w.expected, revision);
        ELSE ${put("w.id", "fresh[w.ordinality]")}
        END IF;
        outcomes[w.ordinality] := outcome;
      END LOOP;
      RETURN QUERY SELECT unnest(outcomes);
    END $$;
    -- A commit of one plain put, which is what a lightly used store makes, has no order to work out.
    CREATE FUNCTION "${name}".put(text, text, text, bigint) RETURNS bigint ${settings} AS $$
    DECLARE w "${name}".write; outcome bigint;
    BEGIN
      w.path := $1; w.key := $2; w.value := $3; w.expected := $4;
      PERFORM pg_advisory_xact_lock_shared(${locks}, -1), pg_advisory_xact_lock_shared(${locks}, ${lockOf("$1")});
      ${put(hash("$1 || $2"), `nextval(${revisions})`)}
      RETURN outcome;
    END $$;
    CREATE FUNCTION "${name}".page(text, bigint, bigint, newest_first boolean)
      RETURNS TABLE (page_key text, page_value text, page_revision bigint) ${settings} AS $$
    BEGIN
      PERFORM pg_advisory_xact_lock(${locks}, ${lockOf("$1")});
      IF newest_first THEN RETURN QUERY ${selectPage(records, true)};
      ELSE RETURN QUERY ${selectPage(records, false)}; END IF;
    END $$;`;
}

function selectPage(records: string, newestFirst: boolean): string {
  return `SELECT key, value, revision FROM ${records} WHERE space = ${hash("$1")}
    AND revision ${newestFirst ? "< $2 ORDER BY revision DESC" : "> $2 ORDER BY revision"} LIMIT $3`;
}

/**
 * Every operation is one statement, so it costs one round trip and a client that dies holds no lock.
 * `name` is a plain identifier; the config schema sees to that.
 */
export function statements(name: string) {
  const schema = `"${name}"`;
  const hasSequence = `to_regclass('${schema}.revisions') IS NOT NULL`;
  return {
    create: inTurn(`
      IF NOT EXISTS (SELECT FROM pg_tables WHERE schemaname = '${name}' AND tablename = 'store') THEN
        IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = '${name}') THEN CREATE SCHEMA ${schema}; END IF;
        CREATE TABLE ${schema}.store AS SELECT ${FORMAT} AS format, 0::bigint AS revision;
        CREATE TABLE ${schema}.records (
          id bytea PRIMARY KEY, space bytea NOT NULL, revision bigint NOT NULL,
          path text COLLATE "C" NOT NULL, key text NOT NULL, value text NOT NULL, terms text[], vector real[]);
        CREATE INDEX ON ${schema}.records (space, revision);
        CREATE INDEX ON ${schema}.records (left(path, ${PREFIX}));
        CREATE INDEX ON ${schema}.records USING gin (terms) WHERE terms IS NOT NULL;
      END IF;
      IF ${hasSequence} THEN RETURN; END IF;
      IF (SELECT format FROM ${schema}.store) > ${FORMAT} THEN RETURN; END IF;
      BEGIN
        -- An earlier release counted revisions in this table. Its processes go on with the new function.
        LOCK TABLE ${schema}.store;
        CREATE SEQUENCE ${schema}.revisions;
        GRANT USAGE ON SEQUENCE ${schema}.revisions TO PUBLIC;
        PERFORM setval('${schema}.revisions', revision + 1, false) FROM ${schema}.store;
        ALTER TABLE ${schema}.store DROP COLUMN revision;
        CREATE TYPE ${schema}.write AS (op text, path text, before text, key text, value text, terms text[],
          vector real[], expected bigint, through bigint, piece int);
        CREATE INDEX ON ${schema}.records (revision) WHERE ${SEARCHABLE};
        CREATE INDEX ON ${schema}.records (left(path, ${PREFIX})) WHERE ${SEARCHABLE};
        ${functions(name)}
      -- A role that does not own an earlier schema uses it as it is.
      EXCEPTION WHEN insufficient_privilege THEN IF NOT EXISTS (SELECT FROM pg_proc
        WHERE pronamespace = '${schema}'::regnamespace AND proname = 'apply') THEN RAISE; END IF;
      END;`),
    about: `SELECT format, ${hasSequence}, current_setting('default_transaction_isolation') FROM ${schema}.store`,
    apply: `SELECT ${schema}.apply($1)`,
    put: `SELECT ${schema}.put($1, $2, $3, $4)`,
    /** Gives a row for each address, with nulls where there is no record. */
    getAll: `SELECT key, value, revision FROM unnest($1::text[]) WITH ORDINALITY AS wanted (address, place)
      LEFT JOIN LATERAL (SELECT * FROM ${schema}.records WHERE id = ${hash("address")} LIMIT 1) found ON true ORDER BY place`,
    /** Gives a row for each path, with whether its space is empty. The ORDER BY keeps the planner on the index. */
    areEmpty: `SELECT (SELECT revision FROM ${schema}.records WHERE space = ${hash("wanted.path")} ORDER BY revision DESC LIMIT 1) IS NULL
      FROM unnest($1::text[]) WITH ORDINALITY AS wanted (path, place) ORDER BY place`,
    page: (newestFirst: boolean) => `SELECT * FROM ${schema}.page($1, $2, $3, ${newestFirst})`,
    /** The query for a schema from an earlier version, whose commits still run one at a time. */
    plainPage: (newestFirst: boolean) => selectPage(`${schema}.records`, newestFirst),
    withTerms: `SELECT key, value, revision, path, array_to_string(terms, ' ') FROM ${schema}.records
      WHERE ${within("$1", "$2")} AND terms && $3`,
    /** What an index in memory reads. */
    index: {
      count: `SELECT count(*) FROM (SELECT FROM ${schema}.records WHERE ${within("$1", "$2")} AND ${SEARCHABLE} LIMIT $3) some_of`,
      latest: `SELECT coalesce(max(revision), 0) FROM ${schema}.records WHERE ${SEARCHABLE}`,
      // Every commit shares this lock from before it takes its revisions.
      settle: `SELECT pg_advisory_xact_lock(${locksOf(name)}, -1)`,
      page: `SELECT revision, path || key, array_to_string(terms, ' '), encode(array_send(vector), 'base64')
        FROM ${schema}.records WHERE path >= $1 AND path < $2 AND revision > $3 AND revision <= $4 AND ${SEARCHABLE}
        ORDER BY revision LIMIT $5`,
      byRevisions: `SELECT key, value, revision, path FROM ${schema}.records WHERE revision = ANY ($1) AND ${SEARCHABLE}`,
    },
    installVector: inTurn("CREATE EXTENSION IF NOT EXISTS vector;"),
    vectorSchema: "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'vector'",
    /** `pgvector` is the extension's schema, which need not be on the search path. */
    nearest: (pgvector: string) => `SELECT key, value, revision, path,
        1 - ${pgvector}.cosine_distance(vector::${pgvector}.vector, $3::real[]::${pgvector}.vector) AS score
      FROM ${schema}.records WHERE ${within("$1", "$2")} AND cardinality(vector) = cardinality($3::real[])
      ORDER BY score DESC, revision DESC LIMIT $4`,
  };
}
