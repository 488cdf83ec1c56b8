// The short tests share one process and one browser. Run them with `cargo test -p vmscope --test html`.
import "./journey.js";
import "./figures.js";
import "./rankings.js";
import "./answers.js";
import "./searching.js";
import "./links.js";
import "./groups.js";
import "./native.js";
import "./services.js";
import "./runtimes.js";
import "./hostile.js";
