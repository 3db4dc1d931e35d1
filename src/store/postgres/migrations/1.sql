-- The same keys and values as in the local store. The other columns only serve to find rows.
CREATE TABLE kanbridge.records (
    -- A digest of the key, which can be too long for an index.
    id bytea PRIMARY KEY,
    key text NOT NULL,
    value bytea NOT NULL,
    kind text NOT NULL,
    board text NOT NULL,
    -- For past transitions and blobs: a digest of their card's key, and the transition's number.
    card bytea,
    transition bigint,
    -- When a past transition ended, in microseconds, or the hour of an account; both since the Unix epoch.
    at bigint,
    runs bigint,
    input_tokens numeric,
    output_tokens numeric,
    cost_usd numeric
);
CREATE INDEX ON kanbridge.records (kind, board);
CREATE INDEX ON kanbridge.records (card, transition) WHERE card IS NOT NULL;

-- A row for each control, so that two replicas that change different ones do not undo each other.
CREATE TABLE kanbridge.controls (name text PRIMARY KEY, value text NOT NULL);

-- Removing a replica ends all its leases.
CREATE TABLE kanbridge.replicas (
    id text PRIMARY KEY,
    -- Null for a command that borrows boards for a moment.
    name text,
    offers json NOT NULL DEFAULT '[]',
    renewed timestamptz NOT NULL DEFAULT clock_timestamp(),
    commits bigint NOT NULL DEFAULT 0
);

CREATE TABLE kanbridge.leases (
    board text PRIMARY KEY,
    owner text NOT NULL REFERENCES kanbridge.replicas ON DELETE CASCADE
);

-- From webhooks, until the board's owner has stored them as its own. Without a key, a poll is wanted.
CREATE TABLE kanbridge.hints (id bytea PRIMARY KEY, board text NOT NULL, key text, number bigserial);

-- Questions to a replica, and their answers.
CREATE UNLOGGED TABLE kanbridge.calls (
    id text PRIMARY KEY,
    callee text NOT NULL REFERENCES kanbridge.replicas ON DELETE CASCADE,
    made timestamptz NOT NULL DEFAULT clock_timestamp(),
    question bytea NOT NULL,
    taken boolean NOT NULL DEFAULT false,
    answer bytea
);

CREATE TABLE kanbridge.token (single boolean PRIMARY KEY DEFAULT true CHECK (single), token text NOT NULL);

CREATE FUNCTION kanbridge.digest(text) RETURNS bytea LANGUAGE sql STABLE AS $$
    SELECT sha256(convert_to($1, 'UTF8'))
$$;

-- The controls, and what has been spent since that hour on all boards but these.
CREATE FUNCTION kanbridge.common(own text[], since bigint) RETURNS json LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT json_build_object(
            'controls', (SELECT coalesce(json_object_agg(name, value), '{}') FROM kanbridge.controls),
            'elsewhere', json_build_object(
                'runs', coalesce(sum(runs), 0),
                'input_tokens', sum(input_tokens),
                'output_tokens', sum(output_tokens),
                'cost_usd', sum(cost_usd)
            )
        )
        FROM kanbridge.records WHERE kind = 'S' AND at >= since AND board NOT IN (SELECT unnest(own))
    );
END
$$;

-- A commit is one statement, so a replica that freezes holds no lock. `me` is null for one that needs no lease,
-- since nobody holds any. With `own` it gives what the replicas have in common, as it stands after this commit.
CREATE FUNCTION kanbridge.commit(
    me text, commit_number bigint, boards text[], forgotten text[], entries json, contents bytea[],
    control_names text[], control_values text[], hints_taken bigint[], own text[], since bigint
) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    leased bigint;
BEGIN
    IF me IS NOT NULL THEN
        -- This keeps the replica from being removed meanwhile, and refuses a try that a later one has overtaken.
        UPDATE kanbridge.replicas SET commits = commit_number WHERE id = me AND commits < commit_number;
        IF NOT FOUND THEN
            RAISE 'the replica has been removed' USING ERRCODE = 'KB001';
        END IF;
    END IF;
    SELECT count(*) INTO leased FROM kanbridge.leases WHERE board = ANY (boards) AND owner = coalesce(me, owner);
    IF leased <> (CASE WHEN me IS NULL THEN 0 ELSE cardinality(boards) END) THEN
        RAISE 'a board has another owner' USING ERRCODE = 'KB001';
    END IF;

    IF cardinality(forgotten) > 0 THEN
        DELETE FROM kanbridge.records WHERE card = ANY (ARRAY(SELECT kanbridge.digest(unnest(forgotten))));
    END IF;
    WITH given AS (
        SELECT kanbridge.digest(key) AS id, * FROM ROWS FROM (
            json_to_recordset(entries) AS (
                key text, board text, card text, transition bigint, at bigint,
                runs bigint, input_tokens numeric, output_tokens numeric, cost_usd numeric
            ),
            unnest(contents)
        ) AS given (key, board, card, transition, at, runs, input_tokens, output_tokens, cost_usd, value)
    ), removed AS (
        DELETE FROM kanbridge.records WHERE id = ANY (ARRAY(SELECT id FROM given WHERE value IS NULL))
    )
    INSERT INTO kanbridge.records
    SELECT id, key, value, left(key, 1), board, kanbridge.digest(card), transition, at,
        runs, input_tokens, output_tokens, cost_usd
    FROM given WHERE value IS NOT NULL
    ON CONFLICT (id) DO UPDATE SET (value, at, runs, input_tokens, output_tokens, cost_usd) =
        (excluded.value, excluded.at, excluded.runs, excluded.input_tokens, excluded.output_tokens, excluded.cost_usd);

    IF cardinality(hints_taken) > 0 THEN
        -- One that is locked is being given again, and so must stay.
        DELETE FROM kanbridge.hints WHERE id IN (
            SELECT id FROM kanbridge.hints WHERE number = ANY (hints_taken) FOR UPDATE SKIP LOCKED
        );
    END IF;
    IF own IS NULL THEN
        RETURN NULL;
    END IF;

    -- Commits that spend take turns from here on, so each sees all that was spent before it.
    PERFORM pg_advisory_xact_lock(hashtext('kanbridge.common'));
    IF cardinality(control_names) > 0 THEN
        DELETE FROM kanbridge.controls WHERE name = ANY (control_names);
        INSERT INTO kanbridge.controls
        SELECT * FROM unnest(control_names, control_values) AS given (name, value) WHERE value IS NOT NULL;
        NOTIFY kanbridge_look;
    END IF;
    RETURN kanbridge.common(own, since);
END
$$;
