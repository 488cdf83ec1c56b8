%% @private Finishes `vmscope install erlang' for this VM's release.
-module(vmscope_install).

-export([start/1]).

%% @doc Prints the folder for `ERL_LIBS' on the last line, relative to the installation.
-spec start(vmscope_code:loader()) -> no_return().
start(#{root := Root, origin := Origin, load := Load} = Loader) ->
    Folder =
        case Origin of
            {compiled, Compiled} ->
                filename:join(["." | filename:split(Compiled) -- filename:split(Root)]);
            {source, _} ->
                Load([vmscope_code]),
                Set = "otp" ++ erlang:system_info(otp_release),
                compile(Loader, vmscope, Set),
                compile(Loader, eflambe, Set),
                Set
        end,
    io:format("~n~ts~n", [Folder]),
    halt().

compile(#{root := Root} = Loader, Application, Set) ->
    [From, To] = [filename:join(Root, Application), filename:join([Root, Set, Application])],
    Copied = filelib:wildcard("{ebin/*.app,priv/*}", From),
    lists:foreach(fun(File) -> copy(filename:join(From, File), filename:join(To, File)) end, Copied),
    Compile = fun(Module) ->
        Source = filename:join([From, src, Module]),
        {ok, Module} = compile:noenv_file(Source, [report_errors, {outdir, filename:join(To, ebin)}])
    end,
    lists:foreach(Compile, vmscope_code:modules(Loader, Application)).

%% Writing over a library would crash the nodes that have it loaded.
copy(From, To) ->
    ok = filelib:ensure_dir(To),
    {ok, _} = file:copy(From, To ++ ".new"),
    ok = file:rename(To ++ ".new", To).
