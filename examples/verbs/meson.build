# twill-verbs goes to bindir, and its libraries to a folder of their own, where no other program finds them.
ibverbs = cc.find_library('ibverbs', has_headers: 'infiniband/verbs.h', required: false)
if host_machine.system() != 'linux' or not ibverbs.found() or not cc.has_header('rdma/rdma_cma.h')
  message('twill-verbs is left out: it needs Linux, and the headers of libibverbs and librdmacm')
  subdir_done()
endif

library_dir = get_option('libdir') / 'twill-verbs'
from_bindir = run_command('realpath', '-sm', '--relative-to', get_option('prefix') / get_option('bindir'),
  get_option('prefix') / library_dir, check: true).stdout().strip()
exports = find_program('exports.sh')

executable('twill-verbs', 'main.c', 'settings.c', c_args: '-DLIBRARY_FOLDER="@0@"'.format(from_bindir),
  dependencies: program_dep, install: true)
executable('demonstration', 'demonstration.c', dependencies: [program_base, ibverbs], install: true,
  install_dir: library_dir)

versions = custom_target(output: 'twill-verbs.map', capture: true,
  command: [exports, 'versions', 'ibverbs,rdmacm', cc.cmd_array()])
shared_library('twill-verbs', 'settings.c', '../common/pcapwrite.c',
  run_command('sh', '-c', 'cd "$0" && ls driver/*.c', meson.current_source_dir(), check: true).stdout().split(),
  dependencies: program_base, gnu_symbol_visibility: 'hidden',
  c_args: '-DTWILL_SIMD=0',
  link_args: ['-Wl,-Bsymbolic,-z,nodelete', '-Wl,--version-script=' + versions.full_path()], link_depends: versions,
  install: true, install_dir: library_dir)

foreach name : ['ibverbs', 'rdmacm']
  stubs = custom_target(output: name + '.c', capture: true, command: [exports, 'stubs', name, cc.cmd_array()])
  versions = custom_target(output: name + '.map', capture: true, command: [exports, 'all-versions', name, cc.cmd_array()])
  shared_library(name, stubs, soversion: 1, link_depends: versions, build_rpath: '$ORIGIN', install_rpath: '$ORIGIN',
    link_args: ['-Wl,--filter,libtwill-verbs.so', '-Wl,--version-script=' + versions.full_path()],
    install: true, install_dir: library_dir)
endforeach
