#!/usr/bin/env escript
%% Builds the NIF library, when the application is a git dependency of rebar3 or Mix.

-mode(compile).

main([]) ->
    Application = filename:dirname(filename:absname(escript:script_name())),
    Root = lists:foldl(fun(_, Path) -> filename:dirname(Path) end, Application, lists:seq(1, 4)),
    %% rebar3 checks out the application's folder alone.
    filelib:is_regular(filename:join(Root, "Cargo.toml")) orelse
        run("git", ["sparse-checkout", "disable"], Root),
    Target = filename:join(Root, "target"),
    Package = ["--package", "vmscope-beam-apps", "--crate-type", "cdylib"],
    Build = ["rustc", "--quiet", "--release", "--locked", "--target-dir", Target | Package],
    run("cargo", Build ++ link_arguments(os:type()), Root),
    {Built, Loaded} = names(os:type()),
    Priv = filename:join(os:getenv("REBAR_BARE_COMPILER_OUTPUT_DIR", Application), "priv"),
    ok = filelib:ensure_path(Priv),
    %% Writing over a library would crash the nodes that have it loaded.
    Fresh = filename:join(Priv, Loaded ++ ".new"),
    {ok, _} = file:copy(filename:join([Target, "release", Built]), Fresh),
    ok = file:rename(Fresh, filename:join(Priv, Loaded)).

%% The sampler's signal handler must not run the lazy binder, nor be unloaded.
link_arguments({unix, linux}) -> ["--", "-Clink-arg=-Wl,-z,now,-z,nodelete"];
link_arguments(_) -> [].

names({win32, _}) -> {"vmscope_beam_apps.dll", "vmscope_nif.dll"};
names({unix, darwin}) -> {"libvmscope_beam_apps.dylib", "vmscope_nif.so"};
names({unix, _}) -> {"libvmscope_beam_apps.so", "vmscope_nif.so"}.

run(Name, Arguments, Folder) ->
    Program = os:find_executable(Name),
    Program =:= false andalso fail("building its NIF needs ~s, which is not on PATH", [Name]),
    Options = [{args, Arguments}, {cd, Folder}, exit_status, stderr_to_stdout],
    relay(open_port({spawn_executable, Program}, Options)) =:= 0 orelse fail("~s failed", [Name]).

relay(Port) ->
    receive
        {Port, {data, Text}} ->
            io:put_chars(Text),
            relay(Port);
        {Port, {exit_status, Status}} ->
            Status
    end.

fail(Format, Arguments) ->
    io:format(standard_error, "vmscope: " ++ Format ++ "~n", Arguments),
    halt(1).
