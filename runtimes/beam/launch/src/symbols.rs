//! Names C code from the VM's files, where this machine has them.

use vmscope_beam_decode::{BeamDecoder, Library, Place, Symbols};
use vmscope_collect::{Definition, JournalOrigin};
use vmscope_model::{Builder, Frame};
use vmscope_modules::{LibraryId, Names};

pub fn decoder() -> BeamDecoder {
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    BeamDecoder::with_symbols(Box::new(Files { names: Names::default(), host }))
}

struct Files {
    names: Names,
    host: String,
}

impl Files {
    fn library(&mut self, vm: &JournalOrigin, Library { path, head }: &Library) -> LibraryId {
        let [own, theirs] = [self.host.trim(), &vm.host].map(|host| host.split('.').next());
        let pid = (own == theirs).then_some(vm.pid);
        let (path, head) = (path.clone(), head.clone());
        self.names.library(vmscope_modules::Library { path, head, build_id: Vec::new() }, pid)
    }
}

impl Symbols for Files {
    fn symbol(&mut self, vm: &JournalOrigin, library: &Library, place: &Place) -> Option<String> {
        let library = self.library(vm, library);
        self.names.symbol(library, place.address)
    }

    fn frames(
        &mut self,
        vm: &JournalOrigin,
        library: &Library,
        place: &Place,
        out: &mut Builder,
    ) -> Vec<Frame> {
        let (id, address) = (self.library(vm, library), place.address);
        if self.names.rule(id, address).is_some() || self.names.symbol(id, address).is_some() {
            return self.names.frames(id, address, out).to_vec();
        }
        // The file is on another host, or has been replaced.
        let by_address = || format!("{}+{:#x}", library.name(), place.function);
        let name = place.exported.clone().unwrap_or_else(by_address);
        vec![Frame::of(self.names.function(library.name(), &name, None, out))]
    }

    fn kernel_frame(&mut self, out: &mut Builder) -> Frame {
        self.names.kernel_frame(out)
    }

    fn held(&self) -> Vec<Definition> {
        let (functions, sources) = self.names.held();
        functions.map(Definition::from).chain(sources.map(Definition::from)).collect()
    }
}

#[test]
fn code_in_a_file_of_another_host_has_its_exported_name_or_its_start() {
    let mut files = Files { names: Names::default(), host: "here".into() };
    let vm = JournalOrigin { host: "there".into(), ..JournalOrigin::default() };
    // This machine has a file at that path, but not that one.
    let path = std::env::current_exe().unwrap().to_string_lossy().into();
    let library = Library { path, head: b"\x7fELF of another".into() };
    let mut out = Builder::new(vmscope_model::Run::default());
    let frames = [Some("encode".into()), None].map(|exported| {
        files.frames(
            &vm,
            &library,
            &Place { address: 0x81234, function: 0x81200, exported },
            &mut out,
        )
    });
    let profile = out.finish();
    let names = frames.map(|frames| profile.functions[frames[0].function].name.to_string());
    assert_eq!(names, ["encode".into(), format!("{}+0x81200", library.name())]);
}
