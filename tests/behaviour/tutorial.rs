//! docs/tutorial.md, typed as it is printed, and the README's chain.

use std::{fs, os::unix::fs::symlink, process::Command};

use testbed::{Process, Recording, binary, repository};

/// Each command in a page's console blocks, with the output that is printed under it.
fn commands(page: &str) -> Vec<(&str, &str)> {
    let blocks = page.split("```console").skip(1).map(|rest| rest.split("```").next().unwrap());
    let commands = blocks.flat_map(|block| block.split("\n$ ").skip(1));
    commands.map(|text| text.split_once('\n').unwrap_or((text, ""))).collect()
}

/// Its lines as words, without the times and ages that differ from run to run.
fn comparable(output: &str) -> Vec<Vec<&str>> {
    let is_time = |word: &&str| {
        word.starts_with(|sign: char| sign.is_ascii_digit())
            && word.chars().all(|sign| "0123456789ms".contains(sign))
            && word.ends_with(['m', 's'])
    };
    output.trim().lines().map(|line| line.split_whitespace().filter(|word| !is_time(word)).collect()).collect()
}

/// Starts the demo as the page says, and returns the line that it tells its user to paste.
fn start_demo(command: &str, log: &std::path::Path) -> (Process, String) {
    let mut shell = testbed::outside_cargo("bash");
    // The programs are built already, and other tests are running them.
    shell.env("TESTBED_BINARIES", binary("kubectl-rolloutchain").with_file_name(""));
    shell.env("CARGO_ALIAS_DEMO", "run --quiet --profile test --example xtask -- demo");
    let mut demo = Process::start(shell.args(["-c", command]).current_dir(repository("")), log).unwrap();
    let give_up = std::time::Instant::now() + std::time::Duration::from_mins(10);
    loop {
        if let Some(line) =
            demo.log().split_inclusive('\n').find(|line| line.contains("export ") && line.ends_with('\n'))
        {
            return (demo, line.into());
        }
        assert!(demo.ended().is_none() && std::time::Instant::now() < give_up, "{}", demo.log());
        std::thread::sleep(std::time::Duration::from_millis(200));
    }
}

#[test]
fn every_command_of_the_tutorial_prints_what_the_page_shows() {
    let page = fs::read_to_string(repository("docs/tutorial.md")).unwrap();
    let checkout = tempfile::tempdir().unwrap();
    symlink(repository("examples"), checkout.path().join("examples")).unwrap();
    let first = page.split("```sh\n").nth(1).and_then(|block| block.lines().next()).unwrap();
    let (_demo, exports) = start_demo(first, &checkout.path().join("demo.log"));

    let commands = commands(&page);
    assert!(commands.len() > 15);
    for (command, shown) in commands {
        let mut shell = Command::new("bash");
        shell.args(["-c", &format!("{exports}{command}")]).current_dir(&checkout).env("HOME", checkout.path());
        let run = Recording::of(shell, 400);
        let printed = run.last_screen();
        assert!(comparable(&printed) == comparable(shown), "$ {command}\nprints\n{printed}\nin place of\n{shown}");
        assert_eq!(run.code, Some(i32::from(shown.contains("error: "))), "{command}");
    }
}

#[test]
fn the_readme_shows_the_tutorials_chain_whole() {
    let [readme, chain] =
        ["README.md", "examples/memcached-chain.yaml"].map(|file| fs::read_to_string(repository(file)).unwrap());
    assert!(readme.contains(&format!("```yaml\n{chain}```")));
}
