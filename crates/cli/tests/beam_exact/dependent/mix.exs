defmodule Shop.MixProject do
  use Mix.Project

  def project do
    deps = [
      {:vmscope, git: "REPOSITORY", subdir: "runtimes/beam/apps/vmscope"},
      {:eflambe, git: "REPOSITORY", subdir: "runtimes/beam/apps/eflambe", manager: :rebar3}
    ]

    [app: :shop, version: "1.0.0", deps: deps]
  end
end
