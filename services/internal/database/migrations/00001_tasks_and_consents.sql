-- One schema serves SQLite and PostgreSQL. Times are Unix milliseconds.
-- What a caller wrote is only in "sealed". The other columns are names from the config, digests, and copies to search by.

-- +goose Up
CREATE TABLE tasks (
    id              TEXT PRIMARY KEY,
    app             TEXT   NOT NULL,
    tenant          TEXT   NOT NULL,
    operation       TEXT   NOT NULL,
    idempotency_key TEXT   NOT NULL,
    owner           TEXT   NOT NULL,
    context         TEXT   NOT NULL,
    state           TEXT   NOT NULL,
    phase           TEXT   NOT NULL,
    version         BIGINT NOT NULL,
    generation      BIGINT NOT NULL,
    updated         BIGINT NOT NULL,
    sealed          BYTEA  NOT NULL,
    UNIQUE (app, tenant, operation, idempotency_key)
);
CREATE INDEX tasks_by_owner ON tasks (owner, updated);
CREATE INDEX tasks_by_phase ON tasks (phase, updated);

CREATE TABLE task_pages (
    id     TEXT PRIMARY KEY,
    task   TEXT  NOT NULL REFERENCES tasks (id) ON DELETE CASCADE,
    sealed BYTEA NOT NULL
);
CREATE INDEX task_pages_by_task ON task_pages (task);

CREATE TABLE consents (
    id       TEXT PRIMARY KEY,
    subject  TEXT   NOT NULL,
    -- This names the user and the client until the consent is withdrawn or replaced, and is then null.
    standing TEXT UNIQUE,
    version  BIGINT NOT NULL,
    sealed   BYTEA  NOT NULL
);
CREATE INDEX consents_by_subject ON consents (subject);

CREATE TABLE revoked_tokens (
    id     TEXT PRIMARY KEY,
    client TEXT   NOT NULL,
    ends   BIGINT NOT NULL
);

CREATE TABLE first_uses (
    id   TEXT PRIMARY KEY,
    ends BIGINT NOT NULL
);
