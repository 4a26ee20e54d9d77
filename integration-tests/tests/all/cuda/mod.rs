//! The CUDA path: kernels compile under the real NVRTC, and run right on the stand-in.

mod faults;
mod standin;

use matloom_integration_tests::{Fleet, Matloom, Scratch, repository};

const ON_THE_GPU: &str = "run script.dml --device cuda --exec distributed --stats";

/// Conjugate gradient, with an X of 2,400,000 bytes that is drawn on the host.
const REGRESSION: &str = r#"
X = rand(rows=3000, cols=100, pdf="poisson", lambda=3, seed=1)
y = rand(rows=3000, cols=1, seed=2)
w = matrix(0, 100, 1)
r = -(t(X) %*% y)
p = -r
norm = sum(r ^ 2)
for (i in 1:10) {
  q = t(X) %*% (X %*% p) + p
  alpha = norm / sum(p * q)
  w = w + alpha * p
  r = r + alpha * q
  previous = norm
  norm = sum(r ^ 2)
  p = -r + (norm / previous) * p
}
print(round(1e6 * sum(abs(w))))
"#;

fn with_script(script: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("script.dml", script);
    scratch
}

/// Runs the script on the stand-in, checks that it prints what it does on the CPU, and gives the statistics.
#[track_caller]
fn agrees_with_cpu(script: &str, configure: impl FnOnce(Matloom) -> Matloom) -> String {
    let scratch = with_script(script);
    let outcome = configure(scratch.matloom(ON_THE_GPU).on_standin()).run();
    assert_eq!(outcome.clone().succeeded(), scratch.matloom("run script.dml --device cpu").run().succeeded());
    outcome.stderr
}

/// The count and the bytes on a line of `--stats`.
#[track_caller]
fn counter(statistics: &str, name: &str) -> (u64, u64) {
    let line = statistics.lines().find_map(|line| line.trim().strip_prefix(name)?.strip_prefix(':'));
    let mut numbers = line.into_iter().flat_map(|line| line.split([',', ' '])).filter_map(|word| word.parse().ok());
    numbers.next().zip(numbers.next()).unwrap_or_else(|| panic!("no {name:?} in:\n{statistics}"))
}

fn doctor(options: &str) -> Matloom {
    Matloom::new(repository()).arg("doctor").words(options)
}

#[test]
fn every_kind_of_kernel_compiles_under_the_real_nvrtc() {
    let report = doctor("--compile sm_80 --compile sm_90").with_nvrtc().run().succeeded();
    assert_eq!(report.matches("kinds of kernel compile").count(), 2, "{report}");
    doctor("--compile sm_1").with_nvrtc().run().failed(1, "invalid value for --gpu-architecture");
}

#[test]
fn every_family_agrees_with_the_cpu_at_any_capacity() {
    let roomy = doctor("--test").on_standin().run().succeeded();
    assert!(roomy.contains("on the GPU: solve") && !roomy.contains("on the CPU"), "{roomy}");
    // The stand-in aborts if memory is still held when the device is closed.
    let cramped = doctor("--test").on_standin().env("CUDA_STANDIN_MEMORY", "150000").run().succeeded();
    assert!(cramped.contains("eviction") && cramped.contains("cut in two to fit"), "{cramped}");
}

#[test]
fn a_loop_moves_its_data_to_the_device_once() {
    let statistics = agrees_with_cpu(REGRESSION, |matloom| matloom);
    for family in ["product", "cell-wise pipeline", "aggregate"] {
        assert!(counter(&statistics, &format!("on the GPU: {family}")).0 >= 10, "{statistics}");
    }
    assert!((2_400_000..2_500_000).contains(&counter(&statistics, "host-to-device copy").1), "{statistics}");
    assert!(counter(&statistics, "device-to-host copy").1 < 100_000, "{statistics}");
}

#[test]
fn a_quarter_of_the_working_set_is_enough() {
    let by_option = agrees_with_cpu(REGRESSION, |matloom| matloom.words("--device-memory 600K --block-size 100"));
    assert!(counter(&by_option, "eviction").0 > 0, "{by_option}");
    assert!(counter(&by_option, "device-to-host copy").1 < 2_400_000, "a clean block was copied back:\n{by_option}");

    // A budget beyond what the GPU has: the driver's refusals must be survived too.
    let by_capacity = |matloom: Matloom| matloom.words("--device-memory 1G").env("CUDA_STANDIN_MEMORY", "600000");
    let statistics = agrees_with_cpu(REGRESSION, by_capacity);
    assert!(
        counter(&statistics, "cut in two to fit").0 > 0 && !statistics.contains("on the CPU: pipeline"),
        "{statistics}"
    );
}

#[test]
fn a_workers_debug_log_shows_device_memory() {
    let scratch = with_script("X = rand(rows=100, cols=100, seed=1)\nwhile (FALSE) {}\nprint(sum(X))");
    let mut fleet = Fleet::start(0, "");
    fleet.workers.push(fleet.worker("--device cuda --device-memory 1M --log-level debug").on_standin().spawn());
    fleet.wait_for_workers(1);
    fleet.client(&scratch, "run script.dml --exec distributed").run().succeeded();
    assert!(fleet.workers[0].wait_for_stderr("allocated device memory bytes=80000").contains("budget=1048576"));
}

#[test]
fn a_sparse_operand_is_never_made_dense() {
    let script = r#"
        X = table(seq(1, 100000), seq(1, 100000) %% 20000 + 1, 2, 100000, 20000)
        U = matrix(seq(1, 200000) %% 3, 100000, 2)
        V = matrix(seq(1, 40000) %% 5, 20000, 2)
        for (i in 1:2) {
          W = X != 0
          print(sum(abs((W * (U %*% t(V) - X)) %*% V)))
          print(sum(abs(t(U) %*% (W * (U %*% t(V) - X)))))
          print(max(t(X) %*% X) + max(colSums(X / rowSums(X))))
        }
    "#;
    let statistics = agrees_with_cpu(script, |matloom| matloom.words("--device-memory 64M"));
    assert!(counter(&statistics, "on the GPU: sparse product").0 > 0, "{statistics}");
    assert!(!statistics.contains("cut in two") && !statistics.contains("on the CPU: pipeline"), "{statistics}");
}

#[test]
fn entries_that_become_zero_leave_a_sparse_matrix() {
    // With its zeros, M would fill up within two squarings, and be multiplied as a dense matrix.
    let script = r#"
        M = rand(rows=1500, cols=1500, sparsity=0.003, min=0, max=0.01, seed=1) + diag(matrix(1, 1500, 1))
        for (i in 1:5) {
          M = M %*% M
          M = M * (M > 0.9)
        }
        print(sum(M != 0))
    "#;
    let statistics = agrees_with_cpu(script, |matloom| matloom);
    assert!(!statistics.contains("on the GPU: product") && !statistics.contains("conversion"), "{statistics}");
}

#[test]
fn an_index_out_of_range_is_named_as_on_the_cpu() {
    let scratch = with_script("print(sum(table(seq(3, -1), seq(1, 5), 4, 4)))");
    let error = scratch.matloom("run script.dml --device cpu").run().stderr;
    scratch.matloom(ON_THE_GPU).on_standin().run().failed(1, error.lines().next().expect("the script fails"));
}

#[test]
fn auto_starts_the_gpu_only_for_a_script_that_may_repay_it() {
    let takes_gpu = |script: &str, options: &str| {
        let scratch = with_script(&format!("X = rand(rows=3000, cols=300, seed=1)\nn = sum(X) * 0\n{script}"));
        let outcome = scratch.matloom("run script.dml --stats").words(options).on_standin().run();
        assert!(outcome.status.success(), "{}", outcome.stderr);
        outcome.stderr.contains("(cuda:0")
    };
    assert!(!takes_gpu("print(sum(X ^ 2))", ""));
    assert!(takes_gpu("print(sum(X ^ 2))", "--exec distributed"));
    assert!(takes_gpu("print(sum(X ^ 2))", "--device cuda"));
    assert!(!takes_gpu("print(sum(rand(rows=n + 2, cols=2)))", "--exec local"));
    assert!(takes_gpu("while (n > 0) {\nX = exp(rand(rows=9000, cols=9000))\nn = sum(X)\n}\nprint(n)", ""));
    assert!(takes_gpu("print(sum(rand(rows=n + 2, cols=2)))", ""));
}

#[test]
fn a_few_long_sparse_rows_are_shared_out() {
    let script = r#"
        X = rand(rows=60000, cols=3, sparsity=0.05, seed=1)
        v = seq(1, 60000) %% 7
        while (FALSE) {}
        print(toString(rbind(t(t(X) %*% v), colSums(X), colSums(X + 1), colMins(X - 1))))
    "#;
    assert!(counter(&agrees_with_cpu(script, |matloom| matloom), "on the GPU: sparse product").0 > 0);
}

#[test]
fn sums_are_compensated() {
    let script = r#"
        X = rbind(matrix(1e16, 1, 2), matrix(1, 5000, 2), matrix(-1e16, 1, 2))
        while (FALSE) {}
        running = cumsum(X)
        print(sum(X) + " " + max(colSums(X)) + " " + max(rowSums(t(X))) + " " + as.scalar(running[5002, 1]))
    "#;
    let printed = with_script(script).matloom(ON_THE_GPU).on_standin().run().succeeded();
    assert_eq!(printed, "10000.0 5000.0 5000.0 5000.0\n");
}

#[test]
fn what_has_no_kernel_is_reported_as_run_on_the_cpu() {
    let statistics = agrees_with_cpu("print(toString(inv(rand(rows=5, cols=5, seed=3))))", |matloom| matloom);
    assert_eq!(counter(&statistics, "on the CPU: factorize").0, 1);
}

#[test]
fn a_second_run_compiles_nothing() {
    let (scratch, cache) = (with_script("print(sum(exp(rand(rows=50, cols=3, seed=1))))"), Scratch::new());
    let run = || scratch.matloom(ON_THE_GPU).on_standin().env("XDG_CACHE_HOME", cache.path()).run().stderr;
    let compiled = counter(&run(), "kernel compilation").0;
    assert!(compiled > 0);
    assert_eq!(counter(&run(), "kernel from the disk cache").0, compiled);
}

#[test]
fn no_operator_with_a_kernel_falls_back_to_the_cpu() {
    let statistics = agrees_with_cpu(include_str!("operators.dml"), |matloom| matloom);
    assert!(!statistics.contains("on the CPU"), "{statistics}");
    let families = "cell-wise pipeline, aggregate, product, sparse product, scan, sort, scatter, moving cells, sparse layout, \
                    sparse-dense conversion, rand, solve, convolution and pooling";
    let others = "host-to-device copy, device-to-host copy, device-to-device copy, allocation, reuse, freeing, waiting";
    let families = families.split(", ").map(|family| format!("on the GPU: {family}"));
    for name in families.chain(others.split(", ").map(str::to_owned)) {
        assert!(counter(&statistics, &name).0 > 0, "{statistics}");
    }
}

#[test]
fn whole_powers_are_exact() {
    let script = r#"
        x = seq(-20, 20)
        X = x %*% matrix(1, 1, 12)
        P = X ^ t(seq(1, 12))
        print(sum(P != t(cumprod(t(X)))) + " " + sum(2 ^ (x * 9) * 2 ^ (x * -9) != 1) + " " + sum((x * x) ^ 0.5 != abs(x)))
    "#;
    assert_eq!(with_script(script).matloom(ON_THE_GPU).on_standin().run().succeeded(), "0.0 0.0 0.0\n");
}

#[test]
fn a_repeated_row_is_singular_as_on_the_cpu() {
    let script = "A = rand(rows=6, cols=7, seed=1)\nprint(sum(solve(rbind(A, A[2, ]), seq(1, 7))))";
    with_script(script).matloom(ON_THE_GPU).on_standin().run().failed(1, "singular");
}

#[test]
fn a_gpu_that_is_not_there_is_an_error_unless_the_choice_was_left_open() {
    let scratch = with_script("print(sum(matrix(1, 2, 3)))");
    let run = |device, gpus| {
        scratch.matloom("run script.dml --device").arg(device).on_standin().env("CUDA_STANDIN_GPUS", gpus).run()
    };
    run("cuda", "0").failed(1, "the CUDA driver finds none");
    run("cuda:2", "2").failed(1, "there is no GPU cuda:2: this machine has 2");
    assert_eq!(run("auto", "0").succeeded(), "6.0\n");

    let report = doctor("").on_standin().env("CUDA_STANDIN_GPUS", "2").run().succeeded();
    assert!(report.contains("(libnvrtc): found") && report.contains("GPU: cuda:1 (stand-in"), "{report}");
}
