use std::time::Duration;

use errand::sandbox::{Exit, FileError, JailLimits, JailOutput};

use super::{Fixture, LONG, is_sleeping, marker};

async fn run_under(limits: JailLimits, script: &str) -> JailOutput {
    let fixture = Fixture::new();
    fixture.sandbox.jail("/bin/sh").args(["-c", script]).limits(limits).run(LONG, 9999).await.unwrap()
}

#[tokio::test]
async fn time_runs_out() {
    let (fixture, marker) = (Fixture::new(), marker());
    let command = format!("sleep {marker}");
    let output = fixture.sandbox.shell(&fixture.workspace, &command, Duration::from_millis(200)).await.unwrap();
    assert_eq!(output.exit, Exit::OutOfTime);
    assert!(!is_sleeping(&marker));
}

#[tokio::test]
async fn memory_is_capped_for_one_process_and_for_all() {
    let limits = JailLimits { memory: Some(64 << 20), ..JailLimits::default() };
    let one = run_under(limits, "dd if=/dev/zero of=/dev/null bs=100M count=1").await;
    assert!(one.stderr.text().contains("memory exhausted"), "{one:?}");
    let all = run_under(limits, "for n in 1 2 3; do dd if=/dev/zero bs=30M count=1 | sleep 600 & done; wait").await;
    assert_eq!(all.exit, Exit::OutOfMemory);
    let nameless = run_under(limits, "exec 3> file; rm file; head -c 80M /dev/zero >&3; sleep 600").await;
    assert_eq!(nameless.exit, Exit::OutOfMemory);
}

#[tokio::test]
async fn processes_and_scratch_space_are_capped() {
    let limits = JailLimits { processes: 20, scratch: 1 << 20, ..JailLimits::default() };
    let crowd =
        run_under(limits, "exec perl -e 'for (1..50) { defined($p = fork) or last; $p or sleep 600; $n++ } print $n'");
    assert_eq!(crowd.await.stdout.text(), "18", "besides perl and the launcher");
    let filled = run_under(limits, "for at in /tmp /dev/shm; do head -c 2M /dev/zero > $at/file; done").await;
    assert_eq!(filled.stderr.text().matches("No space left").count(), 2);
}

#[tokio::test]
async fn long_output_keeps_both_ends_and_endless_output_is_stopped() {
    let fixture = Fixture::new();
    let text = fixture.ok("seq 500000").await;
    assert!(text.starts_with("1\n2\n") && text.ends_with("499999\n500000\n"));
    assert!(text.contains("\n[2864607 bytes left out]\n") && text.len() < 525_000);
    assert_eq!(fixture.run("yes").await.exit, Exit::TooMuchOutput);
}

#[tokio::test]
async fn a_workspace_that_outgrows_its_limit_can_only_shrink() {
    let fixture = Fixture::with(1 << 20, |_| ());
    fixture.workspace.write("first", b"").unwrap();
    let grown = fixture.run("for n in 1 2 3; do head -c 500K /dev/zero > file$n; done; sleep 600").await;
    assert_eq!(grown.exit, Exit::WorkspaceFull);
    assert!(matches!(fixture.workspace.write("more", b"x"), Err(FileError::Full(_))));

    fixture.run("echo more > more").await;
    assert_eq!(fixture.workspace.read("more", 99).unwrap(), b"");
    fixture.ok("rm file*").await;
    fixture.workspace.write("more", b"x").unwrap();
}
