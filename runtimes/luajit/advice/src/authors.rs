//! Whose code a file is, as far as its path tells.

use vmscope_model::Author;

pub fn of_file(path: &str) -> Author {
    let is_in = |folders: &[&str]| path.rsplit('/').skip(1).any(|it| folders.contains(&it));
    if is_in(&["resty", "ngx"]) || path.starts_with("[love ") {
        Author::Host
    } else if path.contains("share/lua/") || is_in(&["lualib", "lua_modules"]) {
        Author::Package
    } else if path.contains("_by_lua") || path.ends_with(".conf") || is_launcher(path) {
        // These often only call an installed application.
        Author::Package
    } else {
        Author::User
    }
}

fn is_launcher(path: &str) -> bool {
    path == "(command line)" || (path.rsplit('/').nth(1) == Some("bin") && !path.ends_with(".lua"))
}

#[test]
fn a_path_tells_its_author() {
    for (path, author) in [
        ("/usr/share/lua/5.1/resty/redis.lua", Author::Host),
        ("/usr/local/share/lua/5.1/kong/init.lua", Author::Package),
        ("content_by_lua(nginx.conf:20)", Author::Package),
        ("/usr/bin/luacheck", Author::Package),
        ("/srv/app/resty.lua", Author::User),
    ] {
        assert_eq!(of_file(path), author, "{path}");
    }
}
