{
  description = "A shell for working on chainfollow, with RocksDB and PostgreSQL";

  inputs.nixpkgs.url = "github:NixOS/nixpkgs/nixos-26.05";

  outputs = { self, nixpkgs }:
    let
      inherit (nixpkgs) lib;
      systems = [ "x86_64-linux" "aarch64-linux" "x86_64-darwin" "aarch64-darwin" ];
      shell = pkgs:
        let inherit (pkgs) rocksdb;
        in
        assert lib.assertMsg
          (lib.versions.major rocksdb.version == "10" && lib.versionAtLeast rocksdb.version "10.9")
          "grocksdb needs RocksDB 10, 10.9 or later, and nixpkgs has ${rocksdb.version}";
        pkgs.mkShell {
          packages = [ pkgs.go pkgs.curl pkgs.gnumake pkgs.postgresql ];
          buildInputs = [ rocksdb ];
          GOFLAGS = "-tags=rocksdb,grocksdb_clean_link";
          CGO_CFLAGS = "-O2 -I${lib.getDev rocksdb}/include";
          CGO_LDFLAGS = "-L${lib.getLib rocksdb}/lib -Wl,-rpath,${lib.getLib rocksdb}/lib";
          # cgo compiles some probes without optimisation, which fortified headers warn about.
          hardeningDisable = [ "fortify" ];
        };
    in
    {
      devShells = lib.genAttrs systems (system: { default = shell nixpkgs.legacyPackages.${system}; });
    };
}
