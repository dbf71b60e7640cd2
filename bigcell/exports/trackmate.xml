{% macro declare(key, name, dimension="NONE", whole=true) %}
<Feature feature="{{ key }}" name="{{ name }}" shortname="{{ name }}" dimension="{{ dimension }}" isint="{{ whole | lower }}" />
{%- endmacro %}
<?xml version="1.0" encoding="UTF-8"?>
<TrackMate version="7.14.0">
  <Log>{{ log }}</Log>
  <Model spatialunits="{{ 'micron' if calibrated else 'pixel' }}" timeunits="{{ 'sec' if step else 'frame' }}">
    <FeatureDeclarations>
      <SpotFeatures>
{% for feature in features %}
        {{ declare(feature.key, feature.name, feature.dimension, feature.whole) }}
{% endfor %}
      </SpotFeatures>
      <EdgeFeatures>
        {{ declare("SPOT_SOURCE_ID", "Source spot ID") }}
        {{ declare("SPOT_TARGET_ID", "Target spot ID") }}
        {{ declare("CONFIDENCE", "Confidence", whole=false) }}
      </EdgeFeatures>
      <TrackFeatures>
        {{ declare("TRACK_ID", "Track ID") }}
        {{ declare("TRACK_INDEX", "Track index") }}
      </TrackFeatures>
    </FeatureDeclarations>
    <AllSpots nspots="{{ cells }}">
<!-- list -->
    </AllSpots>
    <AllTracks>
<!-- list -->
    </AllTracks>
    <FilteredTracks>
<!-- list -->
    </FilteredTracks>
  </Model>
  <Settings>
    <ImageData filename="{{ image.name if image }}" folder="{{ image.parent if image }}" width="{{ shape[3] }}" height="{{ shape[2] }}" nslices="{{ shape[1] }}" nframes="{{ shape[0] }}" pixelwidth="{{ voxel[2] }}" pixelheight="{{ voxel[1] }}" voxeldepth="{{ voxel[0] }}" timeinterval="{{ step or 1.0 }}" />
    <BasicSettings xstart="0" xend="{{ shape[3] - 1 }}" ystart="0" yend="{{ shape[2] - 1 }}" zstart="0" zend="{{ shape[1] - 1 }}" tstart="0" tend="{{ shape[0] - 1 }}" />
    <DetectorSettings DETECTOR_NAME="MANUAL_DETECTOR" RADIUS="1.0" />
    <InitialSpotFilter feature="QUALITY" value="0.0" isabove="true" />
    <SpotFilterCollection />
    <TrackerSettings TRACKER_NAME="MANUAL_TRACKER" />
    <TrackFilterCollection />
    <AnalyzerCollection>
      <SpotAnalyzers />
      <EdgeAnalyzers>
        <Analyzer key="Edge target" />
      </EdgeAnalyzers>
      <TrackAnalyzers>
        <Analyzer key="Track index" />
      </TrackAnalyzers>
    </AnalyzerCollection>
  </Settings>
  <GUIState state="ConfigureViews" />
</TrackMate>
