//! A full disk, a clock that jumps, and the order of syncs and acknowledgements.

use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use kanbridge_fakes::model::Reply;

use super::*;

struct Mount(PathBuf);

impl Drop for Mount {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs root, to mount a small disk"]
async fn a_full_disk_refuses_webhooks_corrupts_nothing_and_is_recovered_from() {
    let mut five = Five::new("");
    let disk = Mount(five.site.project.path(".kanbridge"));
    std::fs::create_dir(&disk.0).unwrap();
    assert!(
        Command::new("mount").args(["-t", "tmpfs", "-o", "size=16m", "tmpfs"]).arg(&disk.0).status().unwrap().success()
    );
    five.site.start_with_webhooks(OFTEN).await;
    let (before, gate) = (five.enter("Before"), five.site.model.hold_next());
    gate.reached().await;

    let mut ballast = std::fs::File::create(disk.0.join("ballast")).unwrap();
    while ballast.write_all(&[1; 4096]).is_ok() {}
    gate.open();
    let (control, during) = (five.site.control(), five.enter("During"));
    let log = || five.site.daemon.as_ref().unwrap().log();
    eventually("the daemon notices", || log().contains("the state cannot be stored")).await;
    control.deliveries(Deliveries::Withheld);
    five.site.fake.add_card(OWNER, "Ideas", "Refused", "");
    assert_eq!(control.withheld()[0].send().await, Some(503));

    ballast.set_len(0).unwrap();
    five.finished(&before).await;
    five.finished(&during).await;
    five.site.ends_with_runs(30);
    assert!(five.site.project.ok(&["export"]).ends_with("{\"type\":\"end\"}\n"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs libfaketime: .ci/peers/system.sh"]
async fn work_goes_on_after_the_clock_jumps_either_way() {
    let mut five = Five::new("sweep = '1s'");
    let library = format!("/usr/lib/{}-linux-gnu/faketime/libfaketimeMT.so.1", std::env::consts::ARCH);
    assert!(std::fs::exists(&library).unwrap());
    let offset = five.site.project.path("offset").display().to_string();
    five.site.project.write("offset", "+0");
    for (name, value) in [
        ("LD_PRELOAD", &*library),
        ("FAKETIME_TIMESTAMP_FILE", &offset),
        ("FAKETIME_NO_CACHE", "1"),
        ("DONT_FAKE_MONOTONIC", "1"),
    ] {
        five.site.project.set_env(name, value);
    }
    five.site.start().await;
    for jump in ["-3d", "+3d", "+0"] {
        five.site.model.script([Reply::error(503)]);
        let (gate, seen) = (five.site.model.hold_next(), five.site.daemon.as_ref().unwrap().log().len());
        let before = five.enter("Before");
        gate.reached().await;
        gate.open();
        eventually("a retry is due", || five.site.daemon.as_ref().unwrap().log()[seen..].contains("failed attempt"))
            .await;
        five.site.project.write("offset", jump);
        let after = five.enter("After");
        five.finished(&before).await;
        five.finished(&after).await;
    }
    five.site.ends_with_runs(3 * 31);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs strace: .ci/peers/system.sh"]
async fn a_sync_comes_between_each_delivery_and_its_acknowledgement() {
    let mut site = Site::new(trello::Fake::start());
    site.control().deliveries(Deliveries::Withheld);
    site.start_with_webhooks(NEVER).await;
    let (trace, pid) = (site.project.path("trace"), site.daemon.as_ref().unwrap().pid().to_string());
    let mut strace = Command::new("strace");
    strace.args(["-f", "-y", "-e", "trace=recvfrom,writev,sendto,fdatasync", "-p", &pid, "-o"]).arg(&trace);
    let mut strace = strace.stderr(std::fs::File::create(site.project.path("said")).unwrap()).spawn().unwrap();
    eventually("strace is attached", || site.project.read("said").contains("attached")).await;
    for _ in 0..20 {
        site.fake.add_card(OWNER, "Ideas", "Tides", "");
        assert_eq!(site.control().withheld()[0].send().await, Some(200));
    }
    site.stop();
    strace.wait().unwrap();

    let mut order = String::new();
    for line in site.project.read("trace").lines() {
        let synced = (line.contains("store/db>)") || line.contains("fdatasync resumed")) && line.ends_with("= 0");
        let acknowledged = (line.contains("writev(") || line.contains("sendto(")) && line.contains("\"HTTP/1.1 200");
        order.extend(
            [(line.contains("\"POST /hooks/"), 'D'), (synced, 'S'), (acknowledged, 'A')]
                .into_iter()
                .filter_map(|(is, mark)| is.then_some(mark)),
        );
    }
    let deliveries: Vec<&str> = order.split('D').skip(1).collect();
    assert!(deliveries.len() == 20 && deliveries.iter().all(|it| it.starts_with('S') && it.contains('A')), "{order}");
}
