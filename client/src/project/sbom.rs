//! A CycloneDX 1.6 bill of materials: the active units as the gate finds them, and what their servers start or reach.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sealpack_core::scan::CapabilityKind;
use sealpack_core::unit::frontmatter::Frontmatter;
use sealpack_core::unit::skill;
use sealpack_core::visible::visible;
use sealpack_core::{Digest, Kind, Unit};
use serde_json::{Value, json};

use super::Project;
use super::admit::failed;
use crate::gate::Checked;
use crate::stored::disk;
use crate::stored::manifest::Pin;
use crate::{Error, Result};

/// The `bom-ref` of the project itself. No unit's id is spelt like this.
const ROOT: &str = "project";

impl Project {
    pub fn sbom(&self) -> Result<Value> {
        self.require_existing()?;
        let (state, gate) = (self.read()?, self.gate()?);
        let pins: Vec<_> = state.manifest.pins.values().filter(|pin| pin.is_active()).collect();
        let describe = |pin: &&Pin| {
            let checked = self.check_waiting(&gate, pin).map_err(failed(pin))?;
            Ok((component(pin, &checked), dependency(checked.unit())))
        };
        let units = Error::gather(self.context.each("Checking", &pins, describe))?;

        let ids = Value::from_iter(pins.iter().map(|pin| pin.id.to_string()));
        let mut graph = vec![json!({ "ref": ROOT, "dependsOn": ids })];
        let (mut components, mut needed) = (Vec::new(), BTreeMap::new());
        for (component, dependency) in units {
            if let Some(dependency) = dependency {
                graph.push(json!({ "ref": component["bom-ref"], "dependsOn": [dependency["bom-ref"]] }));
                needed.insert(dependency["bom-ref"].to_string(), dependency);
            }
            components.push(component);
        }
        let (services, packages): (Vec<_>, Vec<_>) = needed.into_values().partition(|it| it["endpoints"].is_array());
        components.extend(packages);
        let tool = json!({ "type": "application", "name": "sealpack", "version": env!("CARGO_PKG_VERSION") });
        Ok(json!({
            "$schema": "http://cyclonedx.org/schema/bom-1.6.schema.json",
            "bomFormat": "CycloneDX",
            "specVersion": "1.6",
            "serialNumber": serial_number()?,
            "version": 1,
            "metadata": {
                "timestamp": self.context.now().strftime("%FT%TZ").to_string(),
                "tools": { "components": [tool] },
                "component": { "type": "application", "bom-ref": ROOT, "name": disk::file_name(&self.root) },
            },
            "components": components,
            "services": services,
            "dependencies": graph,
        }))
    }
}

fn component(pin: &Pin, checked: &Checked) -> Value {
    let unit = checked.unit();
    let hashes = |digest: Digest| json!([{ "alg": "SHA-256", "content": digest.hex() }]);
    let files = unit
        .files()
        .iter()
        .map(|(path, file)| json!({ "type": "file", "name": path, "hashes": hashes(file.sha256()) }));
    json!({
        "type": "library",
        "bom-ref": pin.id,
        "group": unit.name().namespace,
        "name": unit.name().name,
        "version": unit.version(),
        "description": visible(&unit.about().description.split_whitespace().collect::<Vec<_>>().join(" ")),
        "hashes": hashes(unit.digest()),
        "licenses": Value::from_iter(license(unit).map(|name| json!({ "license": { "name": visible(&name) } }))),
        "properties": properties(pin, checked),
        "components": Value::from_iter(files),
    })
}

fn properties(pin: &Pin, checked: &Checked) -> Value {
    let mut all =
        vec![("kind", pin.kind.to_string()), ("source", pin.source.to_string()), ("origin", pin.origin.clone())];
    all.extend(pin.upstream.iter().filter_map(|upstream| Some(("commit", upstream.commit.clone()?))));
    all.extend(checked.scanned().signer().map(|signer| ("signer", format!("{} {}", signer.id, signer.key))));
    all.extend(pin.grants.keys().filter(|grant| pin.has(**grant)).map(|grant| ("grant", grant.to_string())));
    let capabilities = checked.scanned().report().capabilities.iter();
    all.extend(capabilities.map(|it| ("capability", format!("{}: {}", it.kind.label(), it.value))));
    all.into_iter()
        .map(|(name, value)| json!({ "name": format!("sealpack:{name}"), "value": visible(&value) }))
        .collect()
}

/// Free text, so it is given as a name and not as an SPDX id.
fn license(unit: &Unit) -> Option<String> {
    let file = unit.files().get(skill::FILE).filter(|_| unit.kind() == Kind::Skill)?;
    Frontmatter::parse(str::from_utf8(file.bytes()).ok()?).ok()?.text("license")
}

/// The service that a server reaches, or the package that it starts.
fn dependency(unit: &Unit) -> Option<Value> {
    let server = unit.about().server.as_ref()?;
    if let Some(url) = server.launch().endpoint() {
        let origin = url.origin().ascii_serialization();
        return Some(json!({ "bom-ref": format!("service:{origin}"), "name": url.host_str(), "endpoints": [origin] }));
    }
    let capabilities = server.capabilities();
    let package = &capabilities.iter().find(|capability| capability.kind == CapabilityKind::Package)?.value;
    let (registry, spec) = package.split_once(':')?;
    let mut component = json!({ "type": "application", "bom-ref": format!("package:{package}"), "name": spec });
    if let Some((name, version, purl)) = exact_package(registry, spec) {
        (component["name"], component["version"], component["purl"]) = (name.into(), version.into(), purl.into());
    }
    Some(component)
}

/// The name, version and package URL, by which vulnerability databases know a package.
fn exact_package<'a>(registry: &str, spec: &'a str) -> Option<(&'a str, &'a str, String)> {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'/').remove(b':');
    let (kind, (name, version)) = match registry {
        "npm" | "nuget" => (registry, spec.rsplit_once('@')?),
        "pypi" => (registry, spec.rsplit_once("==")?),
        "oci" => {
            let (image, digest) = spec.split_once('@').map_or((spec, None), |(image, digest)| (image, Some(digest)));
            let (name, tag) = image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unzip();
            ("docker", (name.unwrap_or(image), digest.or(tag)?))
        }
        _ => return None,
    };
    let known_as = if kind == "pypi" { name.to_lowercase().replace('_', "-") } else { name.to_owned() };
    let purl =
        format!("pkg:{kind}/{}@{}", utf8_percent_encode(&known_as, ESCAPED), utf8_percent_encode(version, ESCAPED));
    (!name.is_empty() && !version.contains('/')).then_some((name, version, purl))
}

/// A random UUID (RFC 9562, section 5.4).
fn serial_number() -> Result<String> {
    let hex = Digest::from(sealpack_core::key::random_bytes().map_err(Error::unavailable)?).hex();
    Ok(format!("urn:uuid:{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[12..15], &hex[15..18], &hex[18..30]))
}
