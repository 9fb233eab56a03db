if host_machine.system() != 'linux' or not cc.has_header('infiniband/umad.h')
  message('twill-subnet is left out: it needs Linux and the headers of libibumad (libibumad-dev)')
  subdir_done()
endif

# A folder of its own, where no other program finds it. twill-subnet looks there relative to itself.
subnet_library_dir = get_option('libdir') / 'twill' / 'subnet'
subnet_to_prefix = []
foreach level : get_option('bindir').split('/')
  subnet_to_prefix += '..'
endforeach

subnet_umad = files('umad/channel.c', 'umad/connection.c', 'umad/devices.c', 'umad/messages.c')
shared_library('ibumad', subnet_umad, dependencies: program_base, soversion: 3,
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'umad' / 'versions.map',
  override_options: 'b_sanitize=none', install: true, install_dir: subnet_library_dir)
executable('twill-subnet', subnet_umad, 'client.c', 'commands.c', 'demo.c', 'fabric.c', 'firmware.c', 'health.c',
  'inside.c', 'kernel.c', 'launch.c', 'main.c', 'packets.c', 'server.c', 'traffic.c', 'update.c',
  c_args: '-DSUBNET_LIBRARY_FOLDER="@0@"'.format('/'.join(subnet_to_prefix) / subnet_library_dir),
  dependencies: program_dep, install: true)
