// One process and one browser for all tests. Run them with `cargo test -p vmscope --test html`.
import "./journey.js";
import "./figures.js";
import "./runtimes.js";
import "./hostile.js";
