use std::path::{Path, PathBuf};
use std::process::Command;

use vmscope_testkit::{repository, stdout};

use super::{lines, pages, read};

fn prose(text: &str) -> impl Iterator<Item = &str> {
    lines(text).filter_map(|(language, line)| language.is_none().then_some(line))
}

/// As GitHub makes them from headings.
fn anchors(text: &str) -> Vec<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.chars().filter(|it| it.is_alphanumeric() || "-_".contains(*it)).collect()
    };
    prose(text).filter(|line| line.starts_with('#')).map(anchor).collect()
}

fn links(text: &str) -> Vec<&str> {
    let after_labels = prose(text).flat_map(|line| line.split("](").skip(1));
    after_labels.filter_map(|rest| Some(rest.split_once(')')?.0)).collect()
}

/// The file that a link leads to, if it and its anchor exist.
fn follow(page: &Path, link: &str) -> Option<PathBuf> {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let file = if file.is_empty() { page.into() } else { page.with_file_name(file) };
    let file = repository().join(file).canonicalize().ok()?;
    (anchor.is_empty() || anchors(&read(&file)).iter().any(|it| it == anchor)).then_some(file)
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let (mut broken, mut followed) = (Vec::new(), 0);
    for page in pages() {
        for link in links(&read(&page)).into_iter().filter(|link| !link.contains("://")) {
            followed += 1;
            if follow(&page, link).is_none() {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty() && followed > 100, "{broken:#?}");
}

#[test]
fn the_readme_leads_to_every_page() {
    let readme = Path::new("README.md");
    let text = read(readme);
    let reached = Vec::from_iter(links(&text).iter().filter_map(|link| follow(readme, link)));
    let mut missing = pages();
    missing.retain(|page| {
        page != readme && !reached.contains(&repository().join(page).canonicalize().unwrap())
    });
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn the_pages_that_the_code_names_exist() {
    let mut grep = Command::new("grep");
    grep.args(["-rhoIE", "docs/[a-z/-]+[.]md(#[a-z-]+)?", "crates", "runtimes", "viewer/src"]);
    for link in stdout(grep.current_dir(repository())).lines() {
        assert!(follow(Path::new("README.md"), link).is_some(), "{link}");
    }
}
