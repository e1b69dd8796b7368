set(staged ${PROJECT_BINARY_DIR}/${PROFRUN_PYTHON_DIR})

# The stable ABI of Python 3.10: one file serves every later version.
add_library(profrun_native MODULE native/crash_handler.cpp native/driver.cpp native/module.cpp
            native/range.cpp native/stamps.cpp)
profrun_compile_by_folder(profrun_native ${CMAKE_CURRENT_SOURCE_DIR}/native)
target_compile_definitions(profrun_native PRIVATE Py_LIMITED_API=0x030A0000)
target_include_directories(profrun_native PRIVATE ${PROJECT_BINARY_DIR}/headers/agent
                           ${PROJECT_BINARY_DIR}/headers/capture)
target_link_libraries(profrun_native PRIVATE libprofrun profrun_steps Python3::Module)
# Python ends a daemon thread by unwinding it, and no destructor of ours may then run without the GIL.
target_compile_options(profrun_native PRIVATE -fno-exceptions)
target_link_options(profrun_native PRIVATE LINKER:--as-needed LINKER:--gc-sections LINKER:--exclude-libs,ALL
                    -static-libstdc++ -static-libgcc)
set_target_properties(profrun_native PROPERTIES
  OUTPUT_NAME _native PREFIX "" SUFFIX .abi3.so
  LIBRARY_OUTPUT_DIRECTORY ${staged}/profrun
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/../../..")
install(TARGETS profrun_native DESTINATION ${PROFRUN_PYTHON_DIR}/profrun)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.py *.pyi py.typed)
foreach(source IN LISTS sources)
  add_custom_command(OUTPUT ${staged}/${source} DEPENDS ${source}
    COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/${source} ${staged}/${source})
  list(APPEND copies ${staged}/${source})
  cmake_path(GET source PARENT_PATH folder)
  install(FILES ${source} DESTINATION ${PROFRUN_PYTHON_DIR}/${folder})
  # The folder above goes on the job's PYTHONPATH, so it must hold nothing else. This copy is for
  # scripts outside profrun, and for type checkers. It lies as far below lib/, and so finds the agent.
  if(SKBUILD AND folder)
    install(FILES ${source} DESTINATION ${SKBUILD_PLATLIB_DIR}/${folder})
  endif()
endforeach()
add_custom_target(profrun_python ALL DEPENDS ${copies} profrun_native)
if(SKBUILD)
  install(TARGETS profrun_native DESTINATION ${SKBUILD_PLATLIB_DIR}/profrun)
endif()
