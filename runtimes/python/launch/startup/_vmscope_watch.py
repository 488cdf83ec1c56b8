"""Waits for a program to import Zexus. Until then it imports nothing, and changes nothing."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

_PACKAGE = os.path.join(os.path.dirname(os.path.dirname(__file__)), "python", "vmscope")
# The program may have a `vmscope` of its own, of another version.
_ALIAS = "_vmscope_bundled"
_WATCHED = ("zexus.vm.vm", "zexus.evaluator.core")


def _record(module: "ModuleType") -> None:
    import importlib
    import importlib.util

    try:
        if _ALIAS not in sys.modules:
            spec = importlib.util.spec_from_file_location(_ALIAS, _PACKAGE + "/__init__.py")
            assert spec and spec.loader
            sys.modules[_ALIAS] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules[_ALIAS])
        importlib.import_module(_ALIAS + ".zexus._hooks").record(module)
    except Exception as error:
        print(f"vmscope: cannot record {module.__name__}: {error!r}", file=sys.stderr)


class _Watcher:
    def find_spec(
        self, name: str, path: "Sequence[str] | None", target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if not name.endswith(_WATCHED):
            return None
        # Finders before this one have declined, or have handed the question on to it.
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (it.find_spec(name, path, target) for it in later if hasattr(it, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def exec_module(module: "ModuleType") -> None:
            execute(module)
            if module.__name__ == name:
                _record(module)

        spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec


sys.meta_path.insert(0, _Watcher())
