//! Pulls and publishes plugins in an OCI registry, in the layout for Wasm artifacts: one config and
//! one layer.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::StreamExt;
use oci_client::client::{
    ClientConfig, ClientProtocol, Config, ImageLayer, current_platform_resolver,
};
use oci_client::errors::{OciDistributionError as Failure, OciErrorCode};
use oci_client::manifest::{ImageIndexEntry, OCI_IMAGE_MEDIA_TYPE, OciImageManifest};
use oci_client::{Client, Reference};
use serde_json::json;
use wasmparser::{ComponentExportSectionReader, ComponentImportSectionReader};

use super::download::{STALL, check_size, verify_digest};
use super::login::{Login, Purpose};
use hermes_core::pattern::Manifest;
use hermes_util::blocking::blocking;
use hermes_wasm::digest;
use hermes_wasm::sections::sections;
use hermes_web as web;

pub struct Pulled {
    pub wasm: Vec<u8>,
    /// The pinned reference names the plugin by its manifest's digest.
    pub pinned: String,
    /// The signature has not been verified yet.
    pub signature: Option<String>,
}

pub async fn pull(reference: &str, limit: u64) -> Result<Pulled> {
    let registry = Registry::open(reference, Purpose::Pull).await?;
    let Registry { client, reference, login } = &registry;
    let pulled = client.pull_image_manifest(reference, &login.auth).await;
    let (manifest, manifest_digest) = pulled.map_err(|error| registry.explain(error))?;
    let layer = match &manifest.layers[..] {
        [layer] if [LAYER_TYPE, OLDER_LAYER_TYPE].contains(&&*layer.media_type) => layer,
        _ => bail!("it is not a Wasm artifact, which has exactly one layer, of type {LAYER_TYPE}"),
    };
    check_size(layer.size.unsigned_abs(), limit)?;
    let chunks = client.pull_blob_stream(reference, layer.digest.as_str()).await;
    let (mut chunks, mut wasm) = (chunks.map_err(|error| registry.explain(error))?, Vec::new());
    while let Some(chunk) = chunks.next().await {
        wasm.extend(chunk?);
        check_size(wasm.len() as u64, limit)?;
    }
    verify_digest(&wasm, &layer.digest)?;
    let signature = manifest.annotations.unwrap_or_default().remove(SIGNATURE);
    Ok(Pulled { wasm, pinned: registry.pinned(&manifest_digest), signature })
}

/// Returns the reference by its manifest's digest.
pub async fn publish(
    target: &str,
    wasm: Vec<u8>,
    about: &Manifest,
    signature: Option<String>,
) -> Result<String> {
    let target = target.strip_prefix("oci://").context(HOW_TO_WRITE)?;
    let registry = Registry::open(target, Purpose::Publish).await?;
    let Registry { client, reference, login } = &registry;
    ensure!(reference.digest().is_none(), "a digest cannot be pushed to. Give a tag, such as :1.0");
    let config = Config::new(config_of(&wasm, about)?, CONFIG_TYPE.into(), None);
    // `oras pull` writes only a layer that has a title.
    let file = format!("{}.wasm", reference.repository().rsplit('/').next().unwrap_or_default());
    let title = [("org.opencontainers.image.title".into(), file)];
    let layers = [ImageLayer::new(wasm, LAYER_TYPE.into(), Some(title.into()))];
    let mut manifest = OciImageManifest::build(&layers, &config, None);
    manifest.media_type = Some(OCI_IMAGE_MEDIA_TYPE.into());
    manifest.annotations = Some(annotations(about, signature));
    // The manifest is sent as these very bytes, so its digest is known without asking for a tag
    // that may have moved.
    let body = serde_json::to_vec(&manifest)?;
    let pinned = registry.pinned(&digest(&body));

    client.store_auth_if_needed(reference.resolve_registry(), &login.auth).await;
    let push = async {
        client.push_blob(reference, layers[0].data.clone(), &manifest.layers[0].digest).await?;
        client.push_blob(reference, config.data, &manifest.config.digest).await?;
        let kind = http::HeaderValue::from_static(OCI_IMAGE_MEDIA_TYPE);
        client.push_manifest_raw(reference, body, kind).await
    };
    push.await.map_err(|error| registry.explain(error))?;
    Ok(pinned)
}

struct Registry {
    client: Client,
    reference: Reference,
    login: Login,
}

impl Registry {
    async fn open(reference: &str, purpose: Purpose) -> Result<Self> {
        let reference: Reference = reference.parse().ok().context(HOW_TO_WRITE)?;
        let address = reference.resolve_registry();
        let mut config = ClientConfig {
            connect_timeout: Some(STALL),
            read_timeout: Some(STALL),
            // Not every registry takes a blob in chunks.
            use_monolithic_push: true,
            platform_resolver: Some(Box::new(wasm_entry)),
            ..ClientConfig::default()
        };
        if hermes_util::url::is_loopback(address.rsplit_once(':').map_or(address, |(host, _)| host))
        {
            config.protocol = ClientProtocol::HttpsExcept(vec![address.into()]);
            // The client ignores the environment's proxy only if it is given one, so it gets one
            // that applies to no host.
            config.http_proxy = Some(format!("http://{address}"));
            config.no_proxy = Some("*,0.0.0.0/0,::/0".into());
        }
        web::install_tls();
        let name = reference.registry().to_owned();
        let login = blocking(move || Ok(Login::find(&name, purpose))).await?;
        Ok(Self { client: Client::try_from(config)?, reference, login })
    }

    fn pinned(&self, digest: &str) -> String {
        format!("oci://{}/{}@{digest}", self.reference.registry(), self.reference.repository())
    }

    fn explain(&self, error: Failure) -> anyhow::Error {
        let name = self.reference.registry();
        let is_denial = |code| matches!(code, &OciErrorCode::Denied | &OciErrorCode::Unauthorized);
        match &error {
            Failure::UnauthorizedError { .. }
            | Failure::AuthenticationFailure(_)
            | Failure::ServerError { code: 401 | 403, .. } => anyhow!(self.login.cure(name)),
            Failure::RegistryError { envelope, .. }
                if envelope.errors.iter().any(|it| is_denial(&it.code)) =>
            {
                anyhow!(self.login.cure(name))
            }
            Failure::ImageManifestNotFoundError(_) => {
                anyhow!("it is an index with no entry for wasm/wasip2. Check the reference")
            }
            Failure::RequestError(cause) => {
                anyhow!("the request to {name} failed: {}. Check its address", web::cause(cause))
            }
            _ => anyhow!("{error}"),
        }
    }
}

/// Returns the digest of the index's entry that is most likely a component.
fn wasm_entry(entries: &[ImageIndexEntry]) -> Option<String> {
    let platform = |entry: &ImageIndexEntry| {
        entry.platform.as_ref().map(|it| format!("{}/{}", it.architecture, it.os))
    };
    let with = |wanted: Option<&str>| entries.iter().find(|it| platform(it).as_deref() == wanted);
    let entry =
        with(Some("wasm/wasip2")).or_else(|| with(Some("wasm/wasi"))).or_else(|| with(None));
    entry.map(|entry| entry.digest.clone()).or_else(|| current_platform_resolver(entries))
}

fn config_of(wasm: &[u8], about: &Manifest) -> Result<Vec<u8>> {
    let (mut imports, mut exports) = (Vec::new(), Vec::new());
    for section in sections(wasm).context("it is not a component")? {
        if section.id == wasm_encoder::ComponentSectionId::Import as u8 {
            for import in ComponentImportSectionReader::new(section.reader())? {
                imports.push(import?.name.name);
            }
        } else if section.id == wasm_encoder::ComponentSectionId::Export as u8 {
            for export in ComponentExportSectionReader::new(section.reader())? {
                exports.push(export?.name.name);
            }
        }
    }
    let mut config = json!({
        "created": format!("{:.0}", jiff::Timestamp::now()),
        "architecture": "wasm",
        "os": "wasip2",
        "layerDigests": [digest(wasm)],
        "component": { "exports": exports, "imports": imports },
    });
    if let Some(author) = &about.credits.author {
        config["author"] = json!(author);
    }
    Ok(config.to_string().into())
}

fn annotations(about: &Manifest, signature: Option<String>) -> BTreeMap<String, String> {
    let standard = [
        ("version", Some(&about.version)),
        ("description", Some(&about.description)),
        ("url", about.credits.homepage.as_ref()),
        ("licenses", about.credits.license.as_ref()),
        ("authors", about.credits.author.as_ref()),
    ];
    let mut all = BTreeMap::from_iter(signature.map(|text| (SIGNATURE.to_owned(), text)));
    for (key, value) in standard {
        if let Some(value) = value.filter(|value| !value.is_empty()) {
            all.insert(format!("org.opencontainers.image.{key}"), value.clone());
        }
    }
    all
}

const HOW_TO_WRITE: &str = "write it like oci://registry.example.org/team/name:1.0";
const CONFIG_TYPE: &str = "application/vnd.wasm.config.v0+json";
const LAYER_TYPE: &str = "application/wasm";
const OLDER_LAYER_TYPE: &str = "application/vnd.wasm.content.layer.v1+wasm";
/// This annotation of the manifest holds the signature of the layer.
const SIGNATURE: &str = "hermes-host.signature";
