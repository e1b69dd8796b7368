# CPack runs this on the files that it is about to pack.
if(NOT CPACK_GENERATOR STREQUAL "DEB")
  return()
endif()
set(usr ${CPACK_TEMPORARY_DIRECTORY}/usr)

# The system's Python gets the package, so that a script that imports it also runs without profrun.
file(MAKE_DIRECTORY ${usr}/lib/python3/dist-packages)
file(CREATE_LINK ../../profrun/python/profrun ${usr}/lib/python3/dist-packages/profrun SYMBOLIC)

file(RENAME ${usr}/share/zsh/site-functions ${usr}/share/zsh/vendor-completions)
