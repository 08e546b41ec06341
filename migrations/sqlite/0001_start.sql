-- One row: the public key that every replica must hold.
CREATE TABLE registry (id BIGINT PRIMARY KEY, key TEXT NOT NULL);

-- `head` is the last signed note that a mirror got from its upstream, or empty.
CREATE TABLE namespaces (
    name TEXT PRIMARY KEY,
    fingerprint TEXT NOT NULL,
    public BIGINT NOT NULL,
    size BIGINT NOT NULL,
    mirrored BIGINT NOT NULL,
    head TEXT NOT NULL
);

-- A copy of the logs in the blob store, for quick reading.
CREATE TABLE entries (
    namespace TEXT NOT NULL,
    position BIGINT NOT NULL,
    entry TEXT NOT NULL,
    description TEXT NOT NULL,
    PRIMARY KEY (namespace, position)
);

-- Which namespace may publish MCP servers under a name prefix such as `com.acme`.
CREATE TABLE prefixes (prefix TEXT PRIMARY KEY, namespace TEXT NOT NULL);

-- Releases that wait, outside the log, for a reviewer to waive their findings.
CREATE TABLE held (
    namespace TEXT NOT NULL,
    digest TEXT NOT NULL,
    blob TEXT NOT NULL,
    request TEXT NOT NULL,
    rejected BIGINT NOT NULL,
    PRIMARY KEY (namespace, digest)
);

-- `identity` is the OpenID provider's `sub`, and empty for a user whom an admin made.
CREATE TABLE users (subject TEXT PRIMARY KEY, identity TEXT NOT NULL, admin BIGINT NOT NULL, disabled BIGINT NOT NULL);

-- What the provider said at the user's last sign-in.
CREATE TABLE user_groups (subject TEXT NOT NULL, name TEXT NOT NULL, expires BIGINT NOT NULL, PRIMARY KEY (subject, name));

CREATE TABLE members (subject TEXT NOT NULL, namespace TEXT NOT NULL, role TEXT NOT NULL, PRIMARY KEY (subject, namespace, role));
CREATE INDEX members_by_namespace ON members (namespace);

-- An empty `namespace` or `role` is no limit, and an `expires` of 0 is never.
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

-- `refusal` is the error's category, and empty for what was done.
CREATE TABLE audit (
    id INTEGER PRIMARY KEY,
    time BIGINT NOT NULL,
    actor TEXT NOT NULL,
    namespace TEXT NOT NULL,
    action TEXT NOT NULL,
    detail TEXT NOT NULL,
    refusal TEXT NOT NULL
);
CREATE INDEX audit_by_namespace ON audit (namespace, id);
