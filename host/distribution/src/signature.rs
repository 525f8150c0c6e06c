//! Makes and verifies SSH signatures over a component's bytes, in the form of `ssh-keygen -Y sign`.

use std::fs::File;
use std::io::{Seek, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use ssh_key::{Algorithm, HashAlg, PublicKey, SshSig};

use hermes_config::Config;
use hermes_util::files::expand_tilde;

/// Returns the signature, and the fingerprint of its key. OpenSSH does the signing. It asks for a
/// passphrase or uses its agent, so neither the passphrase nor the key passes through here.
pub fn sign(wasm: &[u8], key_file: &Path) -> Result<(String, String)> {
    let key_file = expand_tilde(key_file);
    File::open(&key_file)
        .with_context(|| format!("the key {} cannot be read", key_file.display()))?;
    let mut input = tempfile::tempfile()?;
    input.write_all(wasm).and_then(|()| input.rewind())?;
    let mut command = Command::new("ssh-keygen");
    command.args(["-q", "-Y", "sign", "-n", NAMESPACE, "-f"]).arg(&key_file);
    let output = command.stdin(input).stderr(Stdio::inherit()).output();
    let output = output.context("signing needs ssh-keygen. Install OpenSSH")?;
    ensure!(
        output.status.success(),
        "ssh-keygen did not sign it. Type the passphrase at a terminal, or run `ssh-add` first. The \
         key must be as ssh-keygen wrote it, and only you may be able to read it"
    );
    let signature = String::from_utf8(output.stdout)?;
    let Ok(signer) = verify(wasm, &signature) else {
        bail!(
            "{} is not an Ed25519 key in OpenSSH's form. Make one with `ssh-keygen -t ed25519`",
            key_file.display()
        );
    };
    Ok((signature, signer))
}

/// Returns the fingerprint of the key that signed these bytes.
pub fn verify(wasm: &[u8], signature: &str) -> Result<String> {
    let signature = SshSig::from_pem(signature.trim()).ok();
    let signature = signature.context("its signature is damaged. Ask its publisher why")?;
    let key = PublicKey::from(signature.public_key().clone());
    ensure!(
        key.algorithm() == Algorithm::Ed25519,
        "it is signed with a key of the kind {}. Ask its publisher to use Ed25519",
        key.algorithm()
    );
    ensure!(
        key.verify(NAMESPACE, wasm, &signature).is_ok(),
        "its signature does not fit its bytes, which have changed since they were signed. Ask its \
         publisher why"
    );
    Ok(key.fingerprint(HashAlg::Sha256).to_string())
}

/// Refuses what `require-signed` forbids.
pub fn check_policy(config: &Config, signer: Option<&str>) -> Result<()> {
    match signer {
        _ if !config.require_signed => Ok(()),
        Some(key) if config.publishers.name_of(key).is_some() => Ok(()),
        Some(key) => bail!(
            "it is signed by the key {key}, which is no trusted publisher's, and require-signed is \
             set. If you trust it, add it under [publishers] in config.toml"
        ),
        None => bail!(
            "it is not signed, and require-signed is set in config.toml. Ask its publisher to use \
             `plugin publish --sign`"
        ),
    }
}

/// A key's own comment says only what its maker likes, so names come from the operator's list.
pub fn spoken_signer(config: &Config, signer: Option<&str>) -> String {
    match signer.map(|key| (key, config.publishers.name_of(key))) {
        Some((key, Some(name))) => format!("{name}, a trusted publisher ({key})"),
        Some((key, None)) => format!("a key that is not under [publishers] ({key})"),
        None => "nobody".into(),
    }
}

/// The namespace keeps a signature that was made for anything else, such as a commit, from counting
/// here.
const NAMESPACE: &str = "hermes-plugin";
