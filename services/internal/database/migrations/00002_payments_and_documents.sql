-- +goose Up
CREATE TABLE drafts (
    id      TEXT PRIMARY KEY,
    owner   TEXT   NOT NULL,
    company TEXT   NOT NULL,
    state   TEXT   NOT NULL,
    -- This is when an open draft expires, when one at the core went there, or when it ended.
    due     BIGINT NOT NULL,
    version BIGINT NOT NULL,
    sealed  BYTEA  NOT NULL
);
CREATE INDEX drafts_by_state ON drafts (state, due);
CREATE INDEX drafts_by_company ON drafts (company, state);
CREATE INDEX drafts_by_owner ON drafts (owner, state);

CREATE TABLE approvers (
    id      TEXT PRIMARY KEY,
    version BIGINT NOT NULL,
    sealed  BYTEA  NOT NULL
);

CREATE TABLE documents (
    id   TEXT PRIMARY KEY,
    task TEXT   NOT NULL,
    ends BIGINT NOT NULL
);
CREATE INDEX documents_by_task ON documents (task);
CREATE INDEX documents_by_end ON documents (ends);

CREATE TABLE document_chunks (
    id       TEXT PRIMARY KEY,
    document TEXT  NOT NULL REFERENCES documents (id),
    sealed   BYTEA NOT NULL
);
CREATE INDEX document_chunks_by_document ON document_chunks (document);
