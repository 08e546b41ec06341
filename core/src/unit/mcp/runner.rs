//! The listed runners, and what each can be told without changing which code it runs.

use url::{Host, Url};

use crate::address;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runner {
    Npx,
    Uvx,
    Docker,
    Dnx,
}

impl Runner {
    pub fn of(registry_type: &str) -> Option<Self> {
        match registry_type {
            "npm" => Some(Self::Npx),
            "pypi" => Some(Self::Uvx),
            "oci" => Some(Self::Docker),
            "nuget" => Some(Self::Dnx),
            _ => None,
        }
    }

    pub fn command(self) -> &'static str {
        match self {
            Self::Npx => "npx",
            Self::Uvx => "uvx",
            Self::Docker => "docker",
            Self::Dnx => "dnx",
        }
    }

    /// What makes it run with no terminal.
    pub fn options(self) -> &'static [&'static str] {
        match self {
            Self::Npx => &["-y"],
            Self::Uvx => &[],
            Self::Docker => &["run", "-i", "--rm"],
            Self::Dnx => &["--yes"],
        }
    }

    /// Whether [`Runner::options`] already says this.
    pub fn implies(self, option: &str) -> bool {
        self.options().contains(&option)
            || matches!((self, option), (Self::Npx, "--yes") | (Self::Dnx, "-y") | (Self::Docker, "--interactive"))
    }

    /// Whether the option only quietens or confines the runner.
    pub fn allows(self, option: &str) -> bool {
        let allowed: &[&str] = match self {
            Self::Npx => &["-q", "--quiet", "--silent", "--ignore-scripts"],
            Self::Uvx => &["-q", "--quiet", "--isolated", "--no-build"],
            Self::Docker => {
                &["--init", "--read-only", "--network=none", "--network none", "--cap-drop=ALL", "--cap-drop ALL"]
            }
            Self::Dnx => &[],
        };
        allowed.contains(&option)
    }

    pub fn is_usual_registry(self, base: &str) -> bool {
        let usual: &[&str] = match self {
            Self::Npx => &["https://registry.npmjs.org"],
            Self::Uvx => &["https://pypi.org", "https://pypi.org/simple"],
            Self::Docker => &["https://docker.io"],
            Self::Dnx => &["https://api.nuget.org", "https://api.nuget.org/v3/index.json"],
        };
        usual.contains(&base.trim_end_matches('/'))
    }

    /// Docker has none: an image's name holds its registry.
    pub fn registry_option(self) -> Option<&'static str> {
        match self {
            Self::Npx => Some("--registry"),
            Self::Uvx => Some("--default-index"),
            Self::Docker => None,
            Self::Dnx => Some("--source"),
        }
    }

    /// The word that names the package and its version.
    pub fn spec(self, identifier: &str, version: Option<&str>) -> String {
        let is_tagged = || identifier.rsplit('/').next().is_some_and(|last| last.contains([':', '@']));
        match (self, version) {
            (_, None) => identifier.to_owned(),
            (Self::Docker, _) if is_tagged() => identifier.to_owned(),
            (Self::Docker, Some(tag)) if !tag.starts_with("sha256:") => format!("{identifier}:{tag}"),
            (Self::Uvx, Some(version)) => format!("{identifier}=={version}"),
            (_, Some(version)) => format!("{identifier}@{version}"),
        }
    }

    /// Why a spec could mean anything but one release of one package in a public registry.
    pub fn fault(self, spec: &str) -> Option<&'static str> {
        let split = |separator| spec.rsplit_once(separator).filter(|(name, _)| !name.is_empty()).unwrap_or((spec, ""));
        let (is_package, is_exact) = match self {
            Self::Npx => {
                let (name, version) = split("@");
                let scoped = name.strip_prefix('@').and_then(|name| name.split_once('/'));
                let is_package = scoped.map_or(is_name(name), |(scope, name)| is_name(scope) && is_name(name));
                (is_package, is_name(&version.replace('+', "")) && semver::Version::parse(version).is_ok())
            }
            Self::Uvx => (is_name(split("==").0), is_release(split("==").1, 1)),
            Self::Dnx => (is_name(split("@").0), is_release(split("@").1, 3)),
            Self::Docker => {
                let (image, digest) = split("@sha256:");
                let (name, tag) = image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((image, ""));
                let registry = image_registry(name);
                let path = registry.map_or(name, |registry| &name[registry.len() + 1..]);
                let is_digest = digest.len() == 64 && digest.bytes().all(|byte| byte.is_ascii_hexdigit());
                let is_package = path.split('/').all(is_name) && (tag.is_empty() || is_name(tag));
                let is_exact = is_digest || (digest.is_empty() && is_release(tag.trim_start_matches('v'), 3));
                (is_package && registry.is_none_or(is_public_registry), is_exact)
            }
        };
        if !is_package {
            Some("is not the name of a package in a public registry")
        } else if !is_exact {
            Some("is not an exact version or digest")
        } else {
            None
        }
    }
}

/// The `ghcr.io` of `ghcr.io/acme/db`.
pub fn image_registry(image: &str) -> Option<&str> {
    image.split_once('/').map(|(first, _)| first).filter(|first| first.contains(['.', ':']) || *first == "localhost")
}

/// Whether a runner, an interpreter, a shell or the system's loader takes orders from this variable.
pub fn steers_programs(name: &str) -> bool {
    const HARMLESS: &str = "NODE_ENV NODE_NO_WARNINGS PYTHONUNBUFFERED PYTHONIOENCODING PYTHONUTF8 DOTNET_NOLOGO";
    const NAMES: &str = "APPDATA BROWSER CC CDPATH CFLAGS CLASSPATH COMSPEC CPATH CPPFLAGS CXX CXXFLAGS DESTDIR EDITOR ENV \
        GLIBC_TUNABLES HOME HOMEDRIVE HOMEPATH HOSTALIASES IFS LDFLAGS LIBRARY_PATH LOCALAPPDATA LOCALDOMAIN LOCPATH \
        MAKEFLAGS NETRC NLSPATH NODE PAGER PATH PATHEXT PREFIX PROGRAMDATA PS4 RES_OPTIONS SHELL SHELLOPTS SSLKEYLOGFILE \
        SYSTEMROOT TEMP TMP TMPDIR USERPROFILE VIRTUAL_ENV VISUAL WINDIR ZDOTDIR _JAVA_OPTIONS";
    const STARTS: &str = "ASDF_ BASH BUN_ CARGO_ COMPLUS_ CONDA_ CONTAINER_ CONTAINERS_ COR_ CORECLR_ COREHOST_ COREPACK_ \
        DENO_ DOCKER_ DOTNET_ DYLD_ GCONV_ GIT_ JAVA_ JDK_ LD_ MISE_ MSBUILD NODE_ NPM_ NPX_ NUGET_ NVM_ OPENSSL_ PERL PIP_ \
        PNPM_ PYENV_ PYTHON RUBY RUSTC RUSTUP_ SSH_ASKPASS SSL_CERT_ UV_ VOLTA_ XDG_ YARN_";
    const ENDS: &str = "_PROXY _CA_BUNDLE";
    // npm reads its variables in either case, and Windows reads them all so.
    let name = name.to_ascii_uppercase();
    let is_in = |list: &str| list.split(' ').any(|listed| listed == name);
    !is_in(HARMLESS)
        && (is_in(NAMES)
            || STARTS.split(' ').any(|start| name.starts_with(start))
            || ENDS.split(' ').any(|end| name.ends_with(end)))
}

/// A word that a runner cannot take for an option, a path, a URL or an archive on disk.
fn is_name(text: &str) -> bool {
    let lowercase = text.to_ascii_lowercase();
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        && ![".tgz", ".tar", ".gz", ".bz2", ".xz", ".zst", ".zip", ".whl"].iter().any(|end| lowercase.ends_with(end))
}

/// A version that starts with at least this many numbers, and has no wildcard.
fn is_release(version: &str, numbers: usize) -> bool {
    let numbered = version.split('.').take_while(|part| part.starts_with(|c: char| c.is_ascii_digit()));
    is_name(version) && numbered.count() >= numbers && !version.split('.').any(|part| matches!(part, "x" | "X"))
}

fn is_public_registry(authority: &str) -> bool {
    let is_plain = authority.split(':').all(is_name);
    is_plain
        && Url::parse(&format!("https://{authority}"))
            .is_ok_and(|url| matches!(url.host(), Some(Host::Domain(name)) if address::special_name(name).is_none()))
}
