//! Lists what each toolchain needs in order to work in the sandbox.
//!
//! In a value, `{cache}` stands for the project's caches, `{store}` for the toolchain's [`Store`]
//! or [`ToolHome`], `{proxy}` and `{port}` for the proxy, and `{slot}` for a number that no other sandbox which uses
//! those caches has at the same time.

use super::settings::Format;

pub struct Toolchain {
    /// A command or its output names the toolchain by one of these words.
    pub words: &'static str,
    pub variables: &'static [(&'static str, &'static str)],
    /// These variables of the user's name mirrors. They come in without a login. A `*` stands for
    /// any text.
    pub mirror_variables: &'static str,
    pub settings: &'static [SettingsFile],
    /// These files of the user's stay outside. If the operator shares one, the toolchain finds it
    /// through a link at the second place, where one is given.
    pub private_files: &'static [(&'static str, &'static str)],
    /// These files and folders can be read, if the toolchain's first word is a program on PATH.
    pub shared: &'static [Place],
    pub store: Option<Store>,
    pub home: Option<ToolHome>,
    pub output: Option<Output>,
}

/// A place is a path, unless its variable names another.
pub struct Place {
    pub path: &'static str,
    pub variable: &'static str,
}

/// The sandbox gets a copy of a file of the user's, with only the keys that name mirrors.
pub struct SettingsFile {
    pub place: Place,
    pub format: Format,
    /// This regular expression matches the keys to keep. A slash joins the parts of a nested one.
    pub keys: &'static str,
    /// The copy starts with this text, even if the user has no such file.
    pub added: &'static str,
    /// The toolchain finds the copy through a link here, if it does not look in the home.
    pub link: &'static str,
}

/// A store is a cache whose path ends up in the project's files. It must have the same path inside
/// as the user's own has outside, or an install on one side would spoil the other's.
pub struct Store {
    pub name: &'static str,
    pub usual_path: &'static str,
    /// This file of the project's records the path, as the group of a regular expression.
    pub record: (&'static str, &'static str),
    /// If the project runs from the store, this command gives the user's own what a task has added.
    pub refill: &'static str,
}

/// A toolchain's home holds sources whose paths end up in its output, beside programs and logins. It
/// keeps the user's path inside, or each side would compile all that the other has compiled again.
pub struct ToolHome {
    pub name: &'static str,
    pub place: Place,
    /// These folders in it come from the project's caches, and these files are the locks on them.
    pub folders: &'static [&'static str],
    pub locks: &'static [&'static str],
}

/// A new worktree starts with a copy of the compiled dependencies that an earlier one has left.
pub struct Output {
    pub folder: &'static str,
    /// The copy is renewed when this file has changed.
    pub lock_file: &'static str,
}

const NOTHING: Toolchain = Toolchain {
    words: "",
    variables: &[],
    mirror_variables: "",
    settings: &[],
    private_files: &[],
    shared: &[],
    store: None,
    home: None,
    output: None,
};

const fn at(path: &'static str) -> Place {
    Place { path, variable: "" }
}

const fn file(place: Place, format: Format, keys: &'static str) -> SettingsFile {
    SettingsFile { place, format, keys, added: "", link: "" }
}

const NPM_KEYS: &str = "(@.+:)?registry|cafile|strict-ssl|legacy-peer-deps|ignore-scripts";
const PNPM_KEYS: &str = "registry|(registries|allowBuilds)/.+|nodeLinker|shamefullyHoist\
    |strict(DepBuilds|PeerDependencies|Ssl)|ignoreScripts|autoInstallPeers|minimumReleaseAge\
    |(only|ignored|never)BuiltDependencies|dangerouslyAllowAllBuilds|managePackageManagerVersions";
const PIP_KEYS: &str = "(extra-)?index-url|no-index|find-links|trusted-host|cert";
const UV_KEYS: &str = "(pip/)?((extra-)?index-url|no-index|find-links|index-strategy)\
    |index/(name|url|default|explicit|format)|native-tls|allow-insecure-host";
const CARGO_KEYS: &str = "source/.+/(replace-with|(local-)?registry|directory)\
    |registries/.+/(index|protocol)|registry/default|http/cainfo";
const MAVEN_KEYS: &str = "settings/(mirrors|activeProfiles\
    |profiles/profile/(id|activation|repositories|pluginRepositories))";

pub static TOOLCHAINS: [Toolchain; 10] = [
    Toolchain {
        words: "npm npx pnpm yarn",
        variables: &[("npm_config_cache", "{cache}/npm"), ("COREPACK_ENABLE_DOWNLOAD_PROMPT", "0")],
        mirror_variables: "npm_config_*registry NPM_CONFIG_REGISTRY COREPACK_NPM_REGISTRY",
        settings: &[file(
            Place { path: "~/.npmrc", variable: "NPM_CONFIG_USERCONFIG" },
            Format::Lines,
            NPM_KEYS,
        )],
        ..NOTHING
    },
    Toolchain {
        words: "pnpm",
        variables: &[
            ("pnpm_config_store_dir", "{store}"),
            ("pnpm_config_confirm_modules_purge", "false"),
        ],
        mirror_variables: "pnpm_config_registry PNPM_CONFIG_REGISTRY",
        settings: &[
            // Before version 11, pnpm reads this file and not its own variables.
            SettingsFile {
                added: "store-dir={store}\nconfirm-modules-purge=false\n",
                ..file(at("~/.config/pnpm/rc"), Format::Lines, NPM_KEYS)
            },
            file(at("~/.config/pnpm/auth.ini"), Format::Lines, NPM_KEYS),
            file(at("~/.config/pnpm/config.yaml"), Format::Yaml, PNPM_KEYS),
        ],
        store: Some(Store {
            name: "pnpm",
            usual_path: "~/.local/share/pnpm/store",
            record: ("node_modules/.modules.yaml", r#"storeDir"?: *["']?(/.*store)/v\d+"#),
            refill: "",
        }),
        ..NOTHING
    },
    Toolchain {
        words: "yarn",
        variables: &[
            ("YARN_HTTP_PROXY", "{proxy}"),
            ("YARN_HTTPS_PROXY", "{proxy}"),
            ("YARN_GLOBAL_FOLDER", "{store}"),
            ("YARN_ENABLE_TELEMETRY", "0"),
        ],
        mirror_variables: "YARN_REGISTRY YARN_NPM_REGISTRY_SERVER YARN_UNSAFE_HTTP_WHITELIST",
        settings: &[
            file(at("~/.yarnrc"), Format::Lines, NPM_KEYS),
            file(
                at("~/.yarnrc.yml"),
                Format::Yaml,
                "(npmScopes/.+/)?npmRegistryServer|unsafeHttpWhitelist|httpsCaFilePath",
            ),
        ],
        store: Some(Store {
            name: "yarn",
            usual_path: "~/.yarn/berry",
            record: (".pnp.cjs", r#""packageLocation": "(\.\./[^"]*/berry)/cache/"#),
            refill: "yarn install",
        }),
        ..NOTHING
    },
    Toolchain {
        words: "pip pip3",
        mirror_variables: "PIP_INDEX_URL PIP_EXTRA_INDEX_URL PIP_NO_INDEX PIP_FIND_LINKS \
            PIP_TRUSTED_HOST PIP_CERT",
        settings: &[
            file(at("/etc/pip.conf"), Format::Lines, PIP_KEYS),
            file(at("~/.pip/pip.conf"), Format::Lines, PIP_KEYS),
            file(
                Place { path: "~/.config/pip/pip.conf", variable: "PIP_CONFIG_FILE" },
                Format::Lines,
                PIP_KEYS,
            ),
        ],
        private_files: &[("~/.netrc", "")],
        ..NOTHING
    },
    Toolchain {
        words: "uv",
        // The cache is another mount, so uv cannot link from there, and would say so each time.
        variables: &[("UV_LINK_MODE", "copy")],
        mirror_variables: "UV_INDEX UV_DEFAULT_INDEX UV_INDEX_URL UV_EXTRA_INDEX_URL \
            UV_INDEX_STRATEGY UV_FIND_LINKS UV_INSECURE_HOST UV_NATIVE_TLS",
        settings: &[
            file(at("/etc/uv/uv.toml"), Format::Toml, UV_KEYS),
            file(
                Place { path: "~/.config/uv/uv.toml", variable: "UV_CONFIG_FILE" },
                Format::Toml,
                UV_KEYS,
            ),
        ],
        private_files: &[("~/.netrc", "")],
        shared: &[Place { path: "~/.local/share/uv/python", variable: "UV_PYTHON_INSTALL_DIR" }],
        ..NOTHING
    },
    Toolchain {
        words: "rustup cargo",
        variables: &[("CARGO_HOME", "{store}")],
        mirror_variables: "CARGO_REGISTRIES_*_INDEX CARGO_HTTP_CAINFO",
        settings: &[SettingsFile {
            link: "{store}/config.toml",
            ..file(at("~/.cargo/config.toml"), Format::Toml, CARGO_KEYS)
        }],
        private_files: &[("~/.cargo/credentials.toml", "{store}/credentials.toml")],
        shared: &[Place { path: "~/.rustup", variable: "RUSTUP_HOME" }],
        home: Some(ToolHome {
            name: "cargo",
            place: Place { path: "~/.cargo", variable: "CARGO_HOME" },
            folders: &["registry", "git"],
            locks: &[".package-cache", ".package-cache-mutate"],
        }),
        output: Some(Output { folder: "target", lock_file: "Cargo.lock" }),
        ..NOTHING
    },
    Toolchain {
        words: "go",
        variables: &[("GOMODCACHE", "{cache}/go")],
        mirror_variables: "GOPROXY GOSUMDB GONOSUMDB GOPRIVATE GONOPROXY GOINSECURE GOFLAGS",
        settings: &[file(
            Place { path: "~/.config/go/env", variable: "GOENV" },
            Format::Lines,
            "go(no)?(proxy|sumdb)|goprivate|goinsecure|goflags",
        )],
        private_files: &[("~/.netrc", "")],
        ..NOTHING
    },
    Toolchain {
        words: "mvn mvnw",
        variables: &[
            // Java reads no proxy from the usual variables.
            (
                "JAVA_TOOL_OPTIONS",
                "-Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort={port} \
                 -Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort={port}",
            ),
            (
                "MAVEN_OPTS",
                "-Dmaven.repo.local={cache}/maven -Daether.connector.http.useSystemProperties=true",
            ),
            ("MAVEN_USER_HOME", "{cache}/maven-wrapper"),
        ],
        mirror_variables: "MVNW_REPOURL",
        settings: &[
            file(at("/etc/maven/settings.xml"), Format::Xml, MAVEN_KEYS),
            file(at("~/.m2/settings.xml"), Format::Xml, MAVEN_KEYS),
        ],
        shared: &[at("/etc/maven/m2.conf"), at("/etc/maven/logging"), at("/etc/m2.conf")],
        ..NOTHING
    },
    Toolchain {
        words: "gradle gradlew",
        // Gradle asks for the lock on its home over loopback, which no two sandboxed processes
        // share. So each sandbox has a home to itself, and no daemon holds on to that.
        variables: &[
            ("GRADLE_USER_HOME", "{cache}/gradle-{slot}"),
            ("GRADLE_OPTS", "-Dorg.gradle.daemon=false"),
        ],
        settings: &[
            SettingsFile {
                link: "{cache}/gradle-{slot}/gradle.properties",
                ..file(
                    at("~/.gradle/gradle.properties"),
                    Format::Lines,
                    r".*(repo|maven|nexus|artifactory|mirror).*url|.*mirror",
                )
            },
            SettingsFile {
                link: "{cache}/gradle-{slot}/init.gradle",
                ..file(at("~/.gradle/init.gradle"), Format::Script, "")
            },
            SettingsFile {
                link: "{cache}/gradle-{slot}/init.gradle.kts",
                ..file(at("~/.gradle/init.gradle.kts"), Format::Script, "")
            },
        ],
        private_files: &[("~/.gradle/init.d", "{cache}/gradle-{slot}/init.d")],
        ..NOTHING
    },
    // Most other tools keep their caches here. CMake and the compilers need nothing.
    Toolchain {
        variables: &[("XDG_CACHE_HOME", "{cache}/xdg"), ("NUGET_PACKAGES", "{cache}/nuget")],
        ..NOTHING
    },
];
