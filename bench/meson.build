if not add_languages('cpp', native: false, required: false) or not dependency('benchmark', required: false).found()
  summary('the benchmarks', 'they need a C++ compiler and Google Benchmark', section: 'Left out')
  subdir_done()
endif
cc = meson.get_compiler('c')
cxx = meson.get_compiler('cpp')
fs = import('fs')
absent = dependency('', required: false)

# Every peer is optional. One that is found defines HAVE_<NAME>.
peers = {
  'libfec': cc.find_library('fec', required: false),
  'isal': dependency('libisal', required: false),
  'libdeflate': cc.find_library('deflate', required: false),
  'mpi': dependency('ompi-c', required: false),
  'dpdk': dependency('libdpdk', required: false, include_type: 'system'),
  'ck': dependency('ck', required: false),
  'textbook': declare_dependency(),
}
foreach name, header : {
  'boost': 'boost/lockfree/queue.hpp',
  'readerwriterqueue': 'readerwriterqueue/readerwriterqueue.h',
  'atomic_queue': 'atomic_queue/atomic_queue.h',
  'moodycamel': 'concurrentqueue/concurrentqueue.h',
}
  peers += {name: cxx.has_header(header) ? declare_dependency() : absent}
endforeach

# Peers that a module calls from its own file.
linked_peers = {
  'rsfec': ['libfec'],
  'pcs': ['libfec'],
  'crc': ['isal', 'libdeflate'],
  'qp': ['isal'],
  'reduce': ['mpi'],
}
# Peers that are headers have to be inlined into their loops, so each has a file peers/FAMILY_NAME.c or .cc.
# Their asserts are off, as twill's are.
peer_family = {'spsc': 'spsc', 'cq': 'spsc', 'lowest': 'spsc', 'mpmc': 'mpmc', 'mpmc_seq': 'mpmc'}

common_deps = [twill_dep, dependency('threads'), cc.find_library('m')]
wrapper = static_library('bench', 'bench.cc', dependencies: dependency('benchmark'), build_by_default: false)

family_libraries = {}
family_args = {}
foreach family : ['spsc', 'mpmc']
  libraries = []
  args = []
  foreach name, peer : peers
    foreach source : ['peers/@0@_@1@.c'.format(family, name), 'peers/@0@_@1@.cc'.format(family, name)]
      if peer.found() and fs.exists(source)
        libraries += static_library(family + '_' + name, source, dependencies: [common_deps, peer],
          c_args: ['-D_GNU_SOURCE', '-DNDEBUG'], cpp_args: '-DNDEBUG', override_options: 'c_std=gnu11', build_by_default: false)
        args += '-DHAVE_' + name.to_upper()
      endif
    endforeach
  endforeach
  family_libraries += {family: libraries}
  family_args += {family: args}
endforeach

# MODULE.c is a benchmark. MODULE.PART.c joins it, for code that needs other knobs, such as TWILL_SIMD=0.
sources = run_command('sh', '-c', 'cd "$0" && ls *.c', meson.current_source_dir(), check: true).stdout().split()
foreach source : sources
  module = source.split('.')[0]
  if source != module + '.c'
    continue
  endif
  own = []
  foreach other : sources
    own += other.startswith(module + '.') ? other : []
  endforeach
  family = peer_family.get(module, '')
  deps = common_deps
  args = ['-D_GNU_SOURCE', '-DBENCH_DIR="@0@"'.format(meson.current_source_dir())] + family_args.get(family, [])
  foreach name : linked_peers.get(module, [])
    deps += peers[name]
    args += peers[name].found() ? '-DHAVE_' + name.to_upper() : []
  endforeach
  program = executable(module, own, dependencies: deps, c_args: args, build_by_default: false,
    link_with: [wrapper] + family_libraries.get(family, []))
  benchmark(module, program, args: [module, 'fastest'], timeout: 600)
endforeach
