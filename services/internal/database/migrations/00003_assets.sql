-- +goose Up
-- Each change of the registry is conditional on this one row, so that the gates see all that went before.
CREATE TABLE asset_registry (
    id      TEXT PRIMARY KEY,
    version BIGINT NOT NULL
);

-- These are assets' files and packages' shelves, each under its digest.
CREATE TABLE asset_contents (
    id     TEXT PRIMARY KEY,
    sealed BYTEA NOT NULL
);

CREATE TABLE asset_packages (
    id    TEXT PRIMARY KEY,
    shelf TEXT   NOT NULL,
    -- These are when a date of its assets first falls due, and when someone must next be told of one.
    due   BIGINT NOT NULL,
    tell  BIGINT NOT NULL
);
CREATE INDEX asset_packages_by_due ON asset_packages (due, id);
CREATE INDEX asset_packages_by_tell ON asset_packages (tell);

CREATE TABLE asset_versions (
    id     TEXT PRIMARY KEY,
    asset  TEXT  NOT NULL,
    name   TEXT  NOT NULL,
    sealed BYTEA NOT NULL
);
CREATE INDEX asset_versions_by_asset ON asset_versions (asset);
CREATE INDEX asset_versions_by_name ON asset_versions (name);

-- Some version of the source has referred to the target.
CREATE TABLE asset_links (
    target TEXT NOT NULL,
    source TEXT NOT NULL,
    PRIMARY KEY (target, source)
);

CREATE TABLE asset_releases (
    id     TEXT PRIMARY KEY,
    made   BIGINT NOT NULL,
    sealed BYTEA  NOT NULL
);
CREATE INDEX asset_releases_by_time ON asset_releases (made);

CREATE TABLE asset_sessions (
    id      TEXT PRIMARY KEY,
    owner   TEXT   NOT NULL,
    opened  BIGINT NOT NULL,
    cleared BIGINT NOT NULL,
    sealed  BYTEA  NOT NULL
);
CREATE INDEX asset_sessions_by_owner ON asset_sessions (owner, opened);

CREATE TABLE asset_loads (
    session TEXT   NOT NULL,
    asset   TEXT   NOT NULL,
    digest  TEXT   NOT NULL,
    number  BIGINT NOT NULL,
    loaded  BIGINT NOT NULL,
    PRIMARY KEY (session, asset, digest)
);
CREATE INDEX asset_loads_by_asset ON asset_loads (asset, loaded, session);
