//! Runs a script that uses a vendor's own client library.

use std::path::PathBuf;
use std::process::Command;

/// Compiles the TypeScript against the peer's types, runs it with `setup` as its argument, and gives what it printed.
pub fn run(peer: &str, script: &str, setup: &serde_json::Value) -> String {
    let peer = PathBuf::from(std::env::var_os("KANBRIDGE_PEERS").expect("KANBRIDGE_PEERS")).join(peer);
    // Beside the library, where it and its types are found.
    let folder = tempfile::tempdir_in(&peer).expect("the peer's folder");
    std::fs::write(folder.path().join("sdk.mts"), script).unwrap();
    let run = |command: &mut Command| {
        let output = command.current_dir(folder.path()).output().expect("Node");
        let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
        assert!(output.status.success(), "{stdout}{}", String::from_utf8_lossy(&output.stderr));
        stdout.trim().to_owned()
    };
    let strict = ["--strict", "--skipLibCheck", "--module", "nodenext", "--target", "es2022", "sdk.mts"];
    run(Command::new(peer.join("node_modules/.bin/tsc")).args(strict));
    run(Command::new("node").arg("sdk.mjs").arg(setup.to_string()))
}
