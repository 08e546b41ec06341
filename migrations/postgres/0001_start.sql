CREATE TABLE registry (id BIGINT PRIMARY KEY, key TEXT NOT NULL);

CREATE TABLE namespaces (
    name TEXT PRIMARY KEY,
    fingerprint TEXT NOT NULL,
    public BIGINT NOT NULL,
    size BIGINT NOT NULL,
    mirrored BIGINT NOT NULL,
    head TEXT NOT NULL
);

CREATE TABLE entries (
    namespace TEXT NOT NULL,
    position BIGINT NOT NULL,
    entry TEXT NOT NULL,
    description TEXT NOT NULL,
    PRIMARY KEY (namespace, position)
);

CREATE TABLE prefixes (prefix TEXT PRIMARY KEY, namespace TEXT NOT NULL);

CREATE TABLE held (
    namespace TEXT NOT NULL,
    digest TEXT NOT NULL,
    blob TEXT NOT NULL,
    request TEXT NOT NULL,
    rejected BIGINT NOT NULL,
    PRIMARY KEY (namespace, digest)
);

CREATE TABLE users (subject TEXT PRIMARY KEY, identity TEXT NOT NULL, admin BIGINT NOT NULL, disabled BIGINT NOT NULL);

CREATE TABLE user_groups (subject TEXT NOT NULL, name TEXT NOT NULL, expires BIGINT NOT NULL, PRIMARY KEY (subject, name));

CREATE TABLE members (subject TEXT NOT NULL, namespace TEXT NOT NULL, role TEXT NOT NULL, PRIMARY KEY (subject, namespace, role));
CREATE INDEX members_by_namespace ON members (namespace);

CREATE TABLE tokens (
    hash TEXT PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    subject TEXT NOT NULL,
    label TEXT NOT NULL,
    namespace TEXT NOT NULL,
    role TEXT NOT NULL,
    expires BIGINT NOT NULL
);
CREATE INDEX tokens_by_subject ON tokens (subject);

CREATE TABLE audit (
    id BIGSERIAL PRIMARY KEY,
    time BIGINT NOT NULL,
    actor TEXT NOT NULL,
    namespace TEXT NOT NULL,
    action TEXT NOT NULL,
    detail TEXT NOT NULL,
    refusal TEXT NOT NULL
);
CREATE INDEX audit_by_namespace ON audit (namespace, id);
