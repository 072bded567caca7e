#!/bin/sh
# Copies configcheck to a folder, with its own Python and C library. Run it where python3 has configcheck, as in our image.
# FOLDER/configcheck then runs at any path, in any Linux image that has sh and the same kind of CPU.
set -eu
to=${1:?usage: copy-configcheck.sh FOLDER}
mkdir -p "$to/python/bin" "$to/libraries"

python3 -I - "$to" <<'END'
import os, pathlib, shutil, sys, sysconfig
import configcheck

to = pathlib.Path(sys.argv[1])
library = to / "python/lib/python{}.{}".format(*sys.version_info)
unused = shutil.ignore_patterns("site-packages", "dist-packages", "test", "config-3*", "sitecustomize.py")
shutil.copy(sys.executable, to / "python/bin/python3")
shutil.copytree(os.path.dirname(os.__file__), library, ignore=unused, dirs_exist_ok=True)
shutil.copytree(sysconfig.get_path("purelib"), to / "packages", dirs_exist_ok=True)
shutil.copytree(configcheck.__path__[0], to / "packages/configcheck", dirs_exist_ok=True)
(to / "packages/__main__.py").write_text("import configcheck.__main__\n")
END

# The loader, and every library that is needed and is not in the folder yet.
find "$to/python" "$to/packages" -type f \( -name python3 -o -name '*.so' \) -exec ldd {} + 2>/dev/null |
  awk '/\(0x/ && $(NF - 1) ~ /^\// { print $(NF - 1) }' | sort -u | while read -r library; do
  case $library in "$to"/*) ;; *) cp -fL "$library" "$to/libraries/" ;; esac
done

# It sets no variable, so the gate sees the job's own environment, and hands it on.
cat >"$to/configcheck" <<'END'
#!/bin/sh
configcheck_folder=$(readlink -f "$0")
configcheck_folder=${configcheck_folder%/*}
exec "$configcheck_folder"/libraries/ld-linux*.so.* --library-path "$configcheck_folder/libraries" \
  "$configcheck_folder/python/bin/python3" -I -S -B "$configcheck_folder/packages" "$@"
END
chmod +x "$to/configcheck"
