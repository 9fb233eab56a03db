project('twill', 'c',
  version: '0.2.0',
  license: 'MIT',
  meson_version: '>=0.61',
  default_options: ['c_std=c11', 'cpp_std=c++17', 'warning_level=2', 'optimization=2'])

twill_dep = declare_dependency(include_directories: 'include')
meson.override_dependency('twill', twill_dep)

if meson.is_subproject()
  subdir_done()
endif

install_subdir('include/twill', install_dir: get_option('includedir'))

import('pkgconfig').generate(
  name: 'twill',
  description: 'The primitives of InfiniBand-class interconnects, as C headers',
  install_dir: get_option('datadir') / 'pkgconfig')

# The CMake package finds the headers relative to itself, so an installed tree can be moved.
cmake_dir = get_option('datadir') / 'cmake' / 'twill'
back_to_prefix = []
foreach level : cmake_dir.split('/')
  back_to_prefix += '..'
endforeach
configure_file(
  input: 'include/twillConfig.cmake.in',
  output: 'twillConfig.cmake',
  configuration: {'INCLUDE_DIR': '${CMAKE_CURRENT_LIST_DIR}' / '/'.join(back_to_prefix) / get_option('includedir')},
  install_dir: cmake_dir)
configure_file(
  input: 'include/twillConfigVersion.cmake.in',
  output: 'twillConfigVersion.cmake',
  configuration: {'VERSION': meson.project_version()},
  install_dir: cmake_dir)

if get_option('tools')
  subdir('examples')
endif
if get_option('tests')
  subdir('tests')
endif
if get_option('benchmarks')
  subdir('bench')
endif
