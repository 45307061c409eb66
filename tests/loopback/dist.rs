//! What `make dist` packages, held to the rules of krew's validator.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use etcd_guard_tests::command::{Command, Output, built, repository};
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Spec {
    version: String,
    homepage: String,
    short_description: String,
    description: String,
    caveats: String,
    platforms: Vec<Platform>,
}

/// With no `files`, krew installs the whole archive.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Platform {
    selector: BTreeMap<String, BTreeMap<String, String>>,
    uri: String,
    sha256: String,
    bin: String,
}

struct Release(TempDir);

impl Release {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn package(&self, plugins: &[String]) -> Output {
        let places = [self.path("dist"), self.path("krew-manifest.yaml")];
        Command::new(repository().join("tools/dist"))
            .env("IMAGE", "loopback.test/guard")
            .args(places)
            .args(plugins)
            .run()
    }

    fn spec(&self) -> Spec {
        let mut manifest = yaml(&self.path("krew-manifest.yaml"));
        assert_eq!(manifest, yaml(&self.path("dist/etcd.yaml")));
        let spec: Spec = serde_json::from_value(manifest["spec"].take()).unwrap();
        let api_version = "krew.googlecontainertools.github.com/v1alpha2";
        let expected =
            json!({"apiVersion": api_version, "kind": "Plugin", "metadata": {"name": "etcd"}, "spec": null});
        assert_eq!(manifest, expected);
        assert_eq!(spec.version, format!("v{VERSION}"));
        assert_eq!(spec.short_description.lines().count(), 1);
        assert!(!spec.description.is_empty() && spec.caveats.contains("kubectl_complete-etcd"));
        spec
    }

    /// Does what krew does, and returns the program that it would link.
    fn install(&self, spec: &Spec, platform: &Platform) -> PathBuf {
        assert!(platform.selector.keys().eq(["matchLabels"]), "{platform:?}");
        assert!(platform.selector["matchLabels"].keys().eq(["arch", "os"]), "{platform:?}");
        let downloads = format!("{}/releases/download/v{VERSION}/", spec.homepage);
        let name = platform.uri.strip_prefix(&downloads).expect("a download of this release");
        let archive = self.path("dist").join(name);
        let sum = Command::new("sha256sum").arg(&archive).run();
        assert_eq!(sum.succeeds().stdout.split(' ').next(), Some(platform.sha256.as_str()));

        let store = self.path(name);
        fs::create_dir(&store).unwrap();
        Command::new("tar").arg("-xzf").arg(archive).arg("-C").arg(&store).run().succeeds();
        assert_eq!(fs::read(store.join("LICENSE")).unwrap(), fs::read(repository().join("LICENSE")).unwrap());
        store.join(&platform.bin)
    }
}

fn yaml(path: &Path) -> Value {
    serde_saphyr::from_str(&fs::read_to_string(path).unwrap()).unwrap()
}

#[test]
fn kubectl_runs_the_plugin_that_the_manifest_installs() {
    let release = Release::new();
    release.package(&[built("kubectl-etcd").display().to_string()]).succeeds();

    let spec = release.spec();
    let [platform] = &spec.platforms[..] else { panic!("only one platform was built: {spec:?}") };
    let program = release.install(&spec, platform);
    for link in ["kubectl-etcd", "kubectl_complete-etcd"] {
        std::os::unix::fs::symlink(&program, release.path(link)).unwrap();
    }

    let path = format!("{}:{}", release.0.path().display(), std::env::var("PATH").unwrap());
    let kubectl = Command::new("kubectl").env("PATH", path).kubeconfig(release.path("no-kubeconfig"));
    kubectl.clone().line("etcd --version").run().succeeds().says(VERSION);
    kubectl.line("__complete etcd sca").run().succeeds().says("scale");

    let sums = Command::new("env").arg("-C").arg(release.path("dist")).line("sha256sum --check SHA256SUMS");
    let chart = format!("etcd-guard-{VERSION}.tgz");
    sums.run().succeeds().says(&chart);
    let templates = Command::new("helm").arg("template").arg(release.path("dist").join(chart));
    templates.run().succeeds().says(&format!("image: \"loopback.test/guard:{VERSION}\""));
}

#[test]
fn each_platform_gets_its_own_archive_and_bad_input_writes_nothing() {
    let release = Release::new();
    let stand_in = |platform: &str| {
        let path = release.path(&platform.replace('/', "-"));
        fs::write(&path, platform).unwrap();
        format!("{platform}={}", path.display())
    };
    let (mac, windows) = (stand_in("darwin/arm64"), stand_in("windows/amd64"));

    for (second, cause) in [
        (stand_in("plan9/amd64"), "unknown platform plan9/amd64"),
        ("linux/amd64=/no/such/file".to_owned(), "/no/such/file is not there"),
        (mac.clone(), "darwin/arm64 is named twice"),
    ] {
        release.package(&[mac.clone(), second]).exits(1).says(cause);
        assert!(!release.path("dist").exists() && !release.path("krew-manifest.yaml").exists());
    }

    release.package(&[mac, windows]).succeeds();
    let spec = release.spec();
    assert!(spec.platforms.iter().map(|it| &it.bin).eq(["kubectl-etcd", "kubectl-etcd.exe"]), "{spec:?}");
    for platform in &spec.platforms {
        let labels = &platform.selector["matchLabels"];
        let installed = fs::read_to_string(release.install(&spec, platform)).unwrap();
        assert_eq!(installed, format!("{}/{}", labels["os"], labels["arch"]));
    }
}
