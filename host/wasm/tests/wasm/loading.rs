//! These tests cover the way from a file to compiled code.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use crate::guest::{GUEST, Guest};
use crate::rig::{Rig, assert_broken, assert_works};

#[tokio::test]
async fn a_bad_file_is_broken_and_the_rest_work() {
    let (rig, whole) = (Rig::new(), GUEST.build());
    let built_for = |old, new| Guest { contract_edit: (old, new), ..GUEST }.build();
    fs::write(rig.home.plugins().join("good.wasm"), &whole).unwrap();
    for (wasm, reason) in [
        (b"junk".to_vec(), &["not a WebAssembly file"][..]),
        (Vec::new(), &["not a WebAssembly file"]),
        (whole[..whole.len() / 2].to_vec(), &["damaged"]),
        (wat::parse_str("(module)").unwrap(), &["core module"]),
        (wat::parse_str("(component)").unwrap(), &["another world"]),
        (built_for("@1.2.0", "@2.0.0"), &["@2.0.0", "@1.2.0"]),
        (
            built_for("reasoning: string,", "reasoning: string, more: u8,"),
            &["does not fit", "fields"],
        ),
    ] {
        fs::write(rig.file(), wasm).unwrap();
        let all = Arc::new(rig.registry()).scan(&rig.config()).await.unwrap();
        let named = |name| all.iter().find(|plugin| plugin.name == name).unwrap();
        assert_broken(named("odd"), reason);
        assert_works(named("good"));
    }
    assert_works(&rig.install(&built_for("@1.2.0", "@1.3.0")).await);
}

#[tokio::test]
async fn compiled_code_comes_only_from_a_whole_and_private_cache() {
    let rig = Rig::new();
    let compile = async |guest: Guest| {
        let digest = rig.install(&guest.build()).await.digest.replace("sha256:", "");
        let mut entries = fs::read_dir(rig.home.cache()).unwrap().map(|it| it.unwrap().path());
        entries.find(|path| path.to_str().unwrap().contains(&digest)).unwrap()
    };
    let other = fs::read(compile(Guest { max_cost_usd: Some(9.0), ..GUEST }).await).unwrap();
    let entry = compile(GUEST).await;
    let whole = fs::read(&entry).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for (bytes, mode) in
        [(&flipped[..], 0o600), (&whole[..100], 0o600), (&other, 0o600), (&whole, 0o666)]
    {
        fs::write(&entry, bytes).unwrap();
        fs::set_permissions(&entry, fs::Permissions::from_mode(mode)).unwrap();
        assert_eq!(rig.load().await.loaded.unwrap().manifest.max_cost_usd, None);
        assert!(fs::read(&entry).unwrap() == whole);
        assert_eq!(fs::metadata(&entry).unwrap().permissions().mode() & 0o077, 0);
    }
}
