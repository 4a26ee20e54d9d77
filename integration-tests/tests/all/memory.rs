//! `--memory`: runs that outgrow it spill and agree with those that do not, and what cannot fit is refused.

use std::fs;
use std::process::Command;

use matloom_integration_tests::cases::compare;
use matloom_integration_tests::{Fleet, Scratch, binary, run_script};

/// X takes 480 kB, and each square matrix 320 kB.
const OPERATORS: &str = "
X = rand(rows = 1500, cols = 40, seed = 1)
w = seq(1, 40) / 40
for (i in 1:3) w = t(X) %*% (X %*% w) / 15000
print(sum(w))
A = rand(rows = 200, cols = 200, seed = 2)
B = A %*% (t(A) - 0.5)
print(sum(B * seq(1, 200)) + ' ' + sum(diag(B)) + ' ' + sum(B * t(A)))
print(sum((t(X) %*% X) * w) + ' ' + sum(cumsum(X) * X) + ' ' + max(colSums(rbind(X, X))))
print(sum(order(target = X, by = 2) * seq(1, 1500)) + ' ' + sum(matrix(X, 2000, 30) * seq(1, 2000)))
print(sum(solve(X[, 1:12], X[, 13]) * seq(1, 12)))
R = matrix(0, 1500, 40)
for (i in 0:29) R[(50 * i + 1):(50 * i + 50), ] = X[(1451 - 50 * i):(1500 - 50 * i), ] * i
print(sum(R * X))
S = rand(rows = 2000, cols = 2000, sparsity = 0.01, seed = 3)
print(sum(t(S) %*% (S %*% seq(1, 2000))))
v = matrix(X[1:500, ], 20000, 1)
print(sum(table(ceil(v * 300), ceil(rev(v) * 200)) * seq(1, 300)) + ' ' + median(v))
";

#[test]
fn a_run_that_spills_agrees_with_one_that_does_not() {
    let roomy = run_script(OPERATORS, "--device cpu --stats");
    assert!(!roomy.stderr.contains("Worker"), "a run that fits stays in the coordinator: {roomy}");
    let expected = roomy.succeeded();
    for place in ["", "--workers 2 --exec distributed"] {
        let outcome = run_script(OPERATORS, &format!("--device cpu --threads 1 --memory 400K --stats {place}"));
        assert!(outcome.stderr.contains("bytes spilled: ") && outcome.stderr.contains("time spilling: "), "{outcome}");
        assert_eq!(compare(&expected, &outcome.succeeded(), 1e-9), Ok(()), "{place}");
    }
}

#[test]
fn a_few_cells_can_be_written_to_a_sparse_matrix_that_would_not_fit_dense() {
    for start in ["matrix(0, 1500, 1500)", "rand(rows = 1500, cols = 1500, sparsity = 0.001, seed = 1)"] {
        let script = format!("R = {start}\nfor (i in 1:3) R[i, ] = t(seq(1, 1500))\nprint(sum(R >= 1))");
        for place in ["", "--exec distributed", "--workers 2 --exec distributed"] {
            assert_eq!(run_script(&script, &format!("--device cpu --memory 4M {place}")).succeeded(), "4500.0\n");
        }
    }
}

#[test]
fn small_writes_to_a_large_zero_matrix_neither_fail_nor_spill() {
    let start = "S = rand(rows = 12000, cols = 12000, sparsity = 1e-6, seed = 3)\nR = matrix(0, 12000, 12000)";
    for write in [
        "R[500, ] = S[12000, ]\nprint(sum(R) + sum(S[12000, ]))",
        "R[500, ] = S[12000, ]\nR[9000, 7] = 2\nprint(sum(R) - 2)",
        "R[7, 1:90] = S[11000, 1:90] + 1\nprint(sum(R != 0) - 90)",
        "R[, 1:900] = S[, 1:900]\nprint(sum(R != 0) - sum(S[, 1:900] != 0))",
    ] {
        let options = "--device cpu --memory 128M --workers 2 --exec distributed --stats";
        let outcome = run_script(&format!("{start}\n{write}"), options);
        assert!(!outcome.stderr.contains("bytes spilled"), "{outcome}");
        assert_eq!(outcome.succeeded(), "0.0\n");
    }
}

#[test]
fn a_sparse_matrix_that_stays_sparse_stays_in_the_coordinator() {
    let script = "S = rand(rows = 9000, cols = 9000, sparsity = 1e-4, seed = 1)\nT = S > mean(S)\nwhile (FALSE) {}\n\
                  print(sum(T) > 0)";
    let outcome = run_script(script, "--device cpu --memory 16M --stats");
    assert!(!outcome.stderr.contains("Worker"), "{outcome}");
    assert_eq!(outcome.succeeded(), "TRUE\n");
}

#[test]
fn files_larger_than_the_limit_are_written_and_read_in_parts() {
    let script = "X = rand(rows = 3000, cols = 40, seed = 1)\nwrite(X, $1, format = $2)\nwhile (FALSE) {}\n\
                  print(max(abs(read($1) - X)))";
    for format in ["csv", "npy"] {
        let outcome = run_script(script, &format!("--device cpu --memory 600K --stats -args x.{format} {format}"));
        assert!(outcome.stderr.contains("\n  read ") && outcome.stderr.contains("\n  write "), "{outcome}");
        assert_eq!(outcome.succeeded(), "0.0\n");
    }
}

/// The most kilobytes that a run of `script` has had resident by its end, and what it prints there.
fn peak_and_result(script: &str) -> (usize, String) {
    let scratch = Scratch::new();
    scratch.write("script.dml", format!("{script}\nprint('result ' + s)\nwhile (TRUE) {{}}"));
    let mut run = scratch.matloom("run script.dml --device cpu --threads 2 --memory 16M --spill-dir .").spawn();
    let result = run.wait_for_stdout("result ");
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 1, "a spill file has no name to leave behind");
    let status = fs::read_to_string(format!("/proc/{}/status", run.id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB")?.trim().parse().ok());
    (peak.unwrap(), result)
}

#[test]
fn one_large_matrix_or_many_medium_ones_stay_within_the_limit() {
    let many = |count, rows| {
        format!(
            "all = list()\nfor (i in 1:{count}) all = append(all, matrix(i, {rows}, 500) + t(seq(0, 499) == 0))\n\
             s = 0\nfor (i in 1:{count}) s = s + sum(as.matrix(all[i]))"
        )
    };
    let (baseline, _) = peak_and_result(&many(1, 100));
    for (count, rows, expected) in [(1, 12_000, "6012000.0"), (24, 500, "7.5012E7")] {
        let (peak, result) = peak_and_result(&many(count, rows));
        assert_eq!(result, expected);
        assert!(peak < baseline + 24_000, "{count} matrices: {peak} kB, against {baseline} kB at the start");
    }
}

#[test]
fn what_cannot_fit_is_refused_with_the_bytes_needed_and_allowed() {
    let inverse = "A = rand(rows = 300, cols = 300)\nprint(sum(inv(A)))";
    let stderr = run_script(inverse, "--device cpu --memory 1M").failed(1, "1440000 bytes");
    assert!(stderr.contains("1048576") && stderr.contains("script.dml:2"), "{stderr}");
    for place in ["", "--workers 1"] {
        let vast = "X = rand(rows = 1e8, cols = 1e8)\nprint(sum(X))";
        let stderr = run_script(vast, &format!("--device cpu {place}")).failed(1, "needs 80000000000000000 bytes");
        assert!(stderr.contains("--spill-dir allow"), "{stderr}");
    }
    run_script("print(1)", "--spill-dir absent").failed(2, "there is no such folder");
}

#[test]
fn a_full_disk_fails_the_job_and_the_worker_goes_on() {
    let (fleet, scratch) = (Fleet::start(0, ""), Scratch::new());
    // No file may grow past 2,000 blocks of 512 bytes, and trying is an error rather than a signal.
    let limited = r#"trap '' XFSZ; ulimit -f 2000; exec "$0" worker --private --memory 1M --device cpu "$@""#;
    let mut worker = Command::new("sh");
    worker
        .args(["-c", limited])
        .arg(binary())
        .args(["--coordinator", &fleet.address, "--spill-dir"])
        .arg(scratch.path());
    // A private worker ends when its stdin closes.
    let mut worker = worker.env_clear().stdin(std::process::Stdio::piped()).spawn().unwrap();
    fleet.wait_for_workers(1);
    scratch.write("script.dml", "X = rand(rows = $1, cols = 100)\nprint(sum(X) > 0)");
    let run = |rows| fleet.client(&scratch, "run script.dml --exec distributed -args").arg(rows).run();
    run("5000").failed(1, &format!("blocks cannot spill to {}", scratch.path().display()));
    assert_eq!(run("1800").succeeded(), "TRUE\n");
    assert!(worker.wait().unwrap().success());
}
