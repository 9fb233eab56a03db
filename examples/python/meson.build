python = import('python').find_installation('python3', required: false)
if not python.found()
  summary('the Python module', 'Python was not found', section: 'Left out')
  subdir_done()
endif

# ctypes loads the library, so it needs no header of Python's and suits any version.
package_dir = python.get_install_dir(pure: false, subdir: 'twill')
shared_module('twill_py', 'calls.c', 'layouts.c', dependencies: twill_dep, gnu_symbol_visibility: 'hidden',
  name_prefix: 'lib', name_suffix: 'so', install: true, install_dir: package_dir)
install_subdir('twill', install_dir: package_dir, strip_directory: true, exclude_directories: '__pycache__')
