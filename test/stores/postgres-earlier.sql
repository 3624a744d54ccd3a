-- The schema as the first release created it.
DO $turn$ BEGIN PERFORM pg_advisory_xact_lock(hashtext('conclave')); 
      IF EXISTS (SELECT FROM pg_tables WHERE schemaname = 'earlier' AND tablename = 'store') THEN RETURN; END IF;
      IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'earlier') THEN CREATE SCHEMA "earlier"; END IF;
      CREATE TABLE "earlier".store AS SELECT 1 AS format, 0::bigint AS revision;
      CREATE TABLE "earlier".records (
        id bytea PRIMARY KEY, space bytea NOT NULL, revision bigint NOT NULL,
        path text COLLATE "C" NOT NULL, key text NOT NULL, value text NOT NULL, terms text[], vector real[]);
      CREATE INDEX ON "earlier".records (space, revision);
      CREATE INDEX ON "earlier".records (left(path, 256));
      CREATE INDEX ON "earlier".records USING gin (terms) WHERE terms IS NOT NULL;
      -- A plan cached while the table was empty would go on scanning all of it.
      CREATE FUNCTION "earlier".apply(writes json) RETURNS SETOF bigint LANGUAGE plpgsql SET enable_seqscan = off AS $$
      DECLARE w record; latest bigint; target bytea;
      BEGIN
        -- Commits take turns on this row, so revisions become visible in order.
        SELECT revision INTO latest FROM "earlier".store FOR UPDATE;
        FOR w IN SELECT * FROM json_to_recordset(writes) AS given (
          op text, path text, before text, key text, value text, terms text[], vector real[], expected bigint)
        LOOP
          target := sha256(convert_to(w.path || w.key, 'UTF8'));
          IF w.expected IS NOT NULL
            AND w.expected <> coalesce((SELECT revision FROM "earlier".records WHERE id = target), 0) THEN
            RETURN NEXT NULL;
          ELSIF w.op = 'clear' THEN
            DELETE FROM "earlier".records WHERE left(path, 256) BETWEEN left(w.path, 256) AND left(w.before, 256)
   AND path >= w.path AND path < w.before;
            RETURN NEXT NULL;
          ELSIF w.op = 'delete' THEN
            DELETE FROM "earlier".records WHERE id = target;
            RETURN NEXT NULL;
          ELSE
            latest := latest + 1;
            INSERT INTO "earlier".records
              VALUES (target, sha256(convert_to(w.path, 'UTF8')), latest, w.path, w.key, w.value, w.terms, w.vector)
              ON CONFLICT (id) DO UPDATE SET revision = latest, value = w.value, terms = w.terms, vector = w.vector;
            RETURN NEXT latest;
          END IF;
        END LOOP;
        UPDATE "earlier".store SET revision = latest;
      END $$; END $turn$;
