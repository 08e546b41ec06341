//! The page of a release, and of an archive that is held for a waiver.

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use maud::{Markup, html};
use sealpack_core::diff::{self, UnitDiff};
use sealpack_core::log::{KeyRole, Release, Status};
use sealpack_core::{Digest, Signer, UnitName, verify};
use sealpack_ui::{self as ui, Changes, Link, Reading, Slots, Tone, UnitView};
use semver::Version;
use serde::Deserialize;

use super::namespace::{release_link, tab};
use super::store::Opened;
use super::{App, frame, time, trust_command};
use crate::error::{Error, Result};
use crate::operations::access::Access;
use crate::routes::extract::{Hex, Last, Query};
use crate::{Registry, now};

/// Older ones are in the history.
const MAX_VERSIONS: usize = 200;

#[derive(Deserialize)]
pub struct Versions {
    /// The one that resolves, if none is given.
    version: Option<Version>,
    /// One to compare it with.
    from: Option<Version>,
}

pub async fn released(
    registry: App,
    access: Access,
    Last(name): Last<UnitName>,
    Query(asked): Query<Versions>,
    Query(reading): Query<Reading>,
) -> Result<Response> {
    let (release, status) = find(&access, &name, asked.version.as_ref())?;
    let title = format!("{}/{name}", access.name());
    if status == Status::Revoked {
        let main = html! {
            .title { h1 { (title) " " span { (release.version) } } (ui::status_badge(status)) }
            .columns {
                div {
                    (ui::notice(Tone::Bad, "this release was revoked, and is not served; use another version"))
                }
                (versions(&access, &release))
            }
        };
        return Ok(frame(&access.caller, "", &title, main).into_response());
    }
    let opened = registry.opened(&access, release.digest).await?;
    let compared = match &asked.from {
        Some(from) => Some(compare(&registry, &access, find(&access, &name, Some(from))?, &opened).await?),
        None => None,
    };
    let slots = Slots {
        badges: ui::status_badge(status),
        facts: html! {
            div { dt { "Namespace" } dd { a href={ "/" (access.name()) } { (access.name()) } } }
            div { dt { "Released" } dd { (time(release.time)) } }
        },
        lead: html! {
            (next_step(&registry, &access, &release, status))
            @if let Some((.., diff)) = &compared { (ui::widened(&diff.widened)) }
        },
        aside: versions(&access, &release),
    };
    let link = release_link(&access.log.read().log, &name, &release.version);
    let render = move || {
        let ours = &opened.report.capabilities;
        let theirs = compared.as_ref().map(|(_, old, _)| &old.report.capabilities);
        let moved = theirs.map(|theirs| (ours.beyond(theirs), theirs.beyond(ours)));
        let changes = compared.as_ref().zip(moved.as_ref()).map(|((old, _, diff), (gained, lost))| Changes {
            from_version: &old.version,
            from_signer: Some(&old.signer),
            gained,
            lost,
            files: &diff.files,
        });
        show(&access, &opened, &release.signer, changes, link, &reading, slots)
    };
    registry.site.workers.run(render).await
}

pub async fn held(
    registry: App,
    access: Access,
    Last(Hex(digest)): Last<Hex>,
    Query(reading): Query<Reading>,
) -> Result<Response> {
    let opened = registry.site.open(registry.held_archive(&access, digest).await?, digest).await?;
    let signer =
        verify::signer_of(opened.unit.files(), access.log.read().log.keys().active(KeyRole::Publisher)).cloned();
    let release = format!("{}/{}@{}", access.name(), opened.unit.name().name, opened.unit.version());
    let aside = html! {
        section.panel {
            header { h2 { "Your decision" } }
            .stack {
                small {
                    "A waiver is signed with a reviewer's key, which this site never sees. "
                    "If the findings are harmless, run:"
                }
                (ui::copyable(&review_command(&registry, "waive", &release, digest)))
                form data-api={ "/v1/ns/" (access.name()) "/held/" (digest.hex()) } data-method="DELETE"
                    data-next=(tab(&access, "reviews")) data-done="Rejected."
                    data-confirm={ "Reject " (release) " for good?" } {
                    button.danger { "Reject" }
                }
            }
        }
    };
    let slots = Slots { badges: ui::badge(Tone::Bad, "held"), aside, ..Slots::default() };
    let (signer, link) = (signer.map_err(Error::untrusted)?, tab(&access, "held").join(digest.hex()));
    registry.site.workers.run(move || show(&access, &opened, &signer, None, link, &reading, slots)).await
}

/// Its time grows with the publisher's files, so it runs on a worker, and renders outside the log's lock.
fn show(
    access: &Access,
    Opened { unit, report }: &Opened,
    signer: &Signer,
    changes: Option<Changes>,
    link: Link,
    reading: &Reading,
    slots: Slots,
) -> Response {
    if let Some(raw) = reading.raw_file(unit.files()) {
        return raw;
    }
    let (state, name) = (access.log.read(), format!("{}/{}", access.name(), unit.name().name));
    let log = &state.log;
    let view = UnitView {
        name: &name,
        kind: unit.kind(),
        version: unit.version(),
        digest: unit.digest(),
        description: &unit.about().description,
        signer: Some(signer),
        taken_from: unit.origin(),
        files: unit.files(),
        findings: &report.findings,
        waived: log.waived_for(unit.digest(), Some(signer.key), now()).cloned().collect(),
        capabilities: &report.capabilities,
        changes,
        as_source: log.release_by_digest(unit.digest()).is_none_or(|release| log.status(release) == Status::Unreviewed),
        link,
    };
    drop(state);
    frame(&access.caller, "", &name, view.render(reading, slots)).into_response()
}

fn find(access: &Access, name: &UnitName, version: Option<&Version>) -> Result<(Release, Status)> {
    let log = &access.log.read().log;
    let release = match version {
        Some(version) => log.release(name, version).ok_or_else(|| Error::missing("release")),
        None => log.listed(name).ok_or_else(|| Error::missing("unit")),
    };
    release.map(|release| (release.clone(), log.status(release)))
}

async fn compare(
    registry: &Registry,
    access: &Access,
    (release, status): (Release, Status),
    new: &Arc<Opened>,
) -> Result<(Release, Arc<Opened>, UnitDiff)> {
    if status == Status::Revoked {
        return Err(Error::missing("archive").hint("the release to compare with was revoked"));
    }
    let (old, new) = (registry.opened(access, release.digest).await?, new.clone());
    let compare = move || {
        let diff = diff::units(Some(&old.unit), &new.unit);
        (release, old, diff)
    };
    registry.site.workers.run(compare).await
}

/// How to install the release, or why that cannot be done.
fn next_step(registry: &Registry, access: &Access, release: &Release, status: Status) -> Markup {
    let is_latest = access.log.read().log.resolve(&release.name, None) == Some(release);
    let exact = format!("{}/{}@{}", access.name(), release.name, release.version);
    let name = if is_latest { format!("{}/{}", access.name(), release.name) } else { exact.clone() };
    let hub = Link::to(format!("http://{}/review", ui::HUB_ADDRESS))
        .with("unit", &name)
        .with("digest", release.digest)
        .with("log", access.row.fingerprint);
    html! {
        @if status.resolves() {
            section.panel {
                .stack {
                    .heading { h2 { "Install" } a.button.primary href=(hub) { "Review in your Hub" } }
                    (ui::copyable(&format!("sealpack install {name}")))
                    details {
                        summary { small { "The first time, trust the namespace" } }
                        (ui::copyable(&trust_command(registry, access)))
                    }
                }
            }
        } @else if status == Status::Unreviewed {
            (ui::notice(Tone::Warn, "this release waits for its reviews. A reviewer signs one with:"))
            (ui::copyable(&review_command(registry, "approve", &exact, release.digest)))
        } @else {
            (ui::notice(Tone::Bad, "this release was yanked: pins keep working, but nothing new installs it"))
        }
    }
}

fn review_command(registry: &Registry, verb: &str, release: &str, digest: Digest) -> String {
    format!("sealpack review {verb} {release} --digest {digest} --registry {}", registry.public_url())
}

fn versions(access: &Access, shown: &Release) -> Markup {
    let log = &access.log.read().log;
    let link = |release: &Release| release_link(log, &release.name, &release.version);
    let has_files = |release| log.status(release) != Status::Revoked;
    html! {
        nav.panel aria-label="Versions" {
            header {
                h2 { (ui::count(log.releases(&shown.name).count(), "version")) }
                a href=(tab(access, "history")) { "History" }
            }
            .list {
                @for release in log.releases(&shown.name).rev().take(MAX_VERSIONS) {
                    @let (old, new) = if release.version < shown.version { (release, shown) } else { (shown, release) };
                    div aria-current=[(release == shown).then_some("true")] {
                        span {
                            a href=(link(release)) { (release.version) } " " (ui::status_badge(log.status(release)))
                        }
                        @if release != shown && has_files(old) && has_files(new) {
                            small {
                                a href=(link(new).with("from", &old.version))
                                aria-label={ "Compare with " (release.version) }
                                { "Compare" }
                            }
                        }
                    }
                }
            }
        }
    }
}
